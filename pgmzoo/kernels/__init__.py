"""The hot loops, on plain arrays. Importing a module here imports Numba, so callers do it late."""
