"""An RBM with 500 hidden units, by centered PCD-10."""

from recipe import SAMPLED, likelihood, publish, resumable

import pgmzoo as pz

rbm = pz.RBM(784, 500).fit(pz.datasets.mnist().train, k=10, epochs=200, **resumable())
publish(rbm, SAMPLED, likelihood("ais"))
