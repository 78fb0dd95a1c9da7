import pgmzoo as pz
from benchmarks.deep_mnist import report


def main() -> None:
    report(pz.DBM([784, 500, 1000]), ["elbo", "ais"])
