"""The rows of `benchmarks.matrix`: each public operation, and what it is timed against."""
