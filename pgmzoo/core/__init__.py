"""Units, energies, estimates, random streams, rows as tensors and tensor files."""
