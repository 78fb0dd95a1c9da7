import argparse
import platform
from importlib import import_module

import torch

SPEED = ["headline", "scaling", "modes", "start_up", "matrix"]
PARTS = [*SPEED, "gibbs", "epoch", "log_z", "mnist", "shapes", "coverage", "memory", "sbn_update"]
PARTS += ["queries", "dbn_epoch", "deep_coverage", "classifier", "uai", "sites", "lattice_memory"]
PARTS += ["hopfield", "tours", "conversions", "real_columns", "potts", "imputation", "topics"]
PARTS += ["autoencoder", "retrieval"]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", help=f"speed, or any of {', '.join(PARTS)} (default: all)")
parts = parser.parse_args().parts or PARTS
parts = [part for name in parts for part in (SPEED if name == "speed" else [name])]
if unknown := set(parts) - set(PARTS):
    parser.error(f"unknown part {unknown.pop()!r}")
print(f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
for part in parts:
    print(f"\n## {part}\n", flush=True)
    import_module(f"benchmarks.{part}").main()
