"""Draws `zoo.png`: samples from the zoo's generative models."""

from pathlib import Path

from matplotlib.figure import Figure

import pgmzoo as pz

figure = Figure(figsize=(10, 2.8), layout="constrained")
for family, ax in zip(["rbm", "sbn", "dbn", "dbm"], figure.subplots(1, 4), strict=True):
    drawn = pz.load(f"{family}-mnist").sample(25, seed=0)
    pz.plots.samples(drawn, ax=ax).set_title(f"{family}-mnist")
figure.savefig(Path(__file__).with_name("zoo.png"), dpi=100)
