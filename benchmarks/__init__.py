"""Every figure in the docs, measured beside its peers in one run: `make bench`."""
