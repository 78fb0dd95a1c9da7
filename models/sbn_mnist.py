"""A sigmoid belief net of five hidden layers, by reweighted wake-sleep."""

from recipe import SAMPLED, likelihood, publish, resumable

import pgmzoo as pz

sbn = pz.SBN([784, 300, 200, 100, 50, 10])
sbn.fit(pz.datasets.mnist().train, epochs=200, **resumable())
publish(sbn, SAMPLED, likelihood("ais"))
