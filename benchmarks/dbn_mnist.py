import pgmzoo as pz
from benchmarks.deep_mnist import report


def main() -> None:
    report(pz.DBN([784, 500, 2000]), ["elbo", "importance"])
