"""The `pgmzoo` command."""
