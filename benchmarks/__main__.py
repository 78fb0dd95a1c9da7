import argparse
import platform
from importlib import import_module

import torch

PARTS = ["gibbs", "ais", "epoch", "log_z", "mnist", "uci", "shapes", "coverage", "memory"]
PARTS += ["sbn_update", "sbn_mnist", "queries"]
PARTS += ["dbm_sweep", "dbn_epoch", "deep_coverage", "dbn_mnist", "dbm_mnist", "classifier"]
PARTS += ["uai", "sites", "lattice_memory", "hopfield", "tours", "conversions"]
PARTS += ["real_columns", "potts", "imputation", "topics", "autoencoder", "retrieval"]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
parts = parser.parse_args().parts or PARTS
if unknown := set(parts) - set(PARTS):
    parser.error(f"unknown part {unknown.pop()!r}")
print(f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
for part in parts:
    print(f"\n## {part}\n", flush=True)
    import_module(f"benchmarks.{part}").main()
