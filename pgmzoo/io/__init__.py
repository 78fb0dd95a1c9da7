"""Outside formats: data files and model files."""
