"""The SBN 200-200-200 of Mnih and Rezende (2016), by reweighted wake-sleep."""

from recipe import SAMPLED, likelihood, publish, resumable

import pgmzoo as pz

sbn = pz.SBN([784, 200, 200, 200]).fit(pz.datasets.mnist().train, epochs=60, **resumable())
publish(sbn, SAMPLED, likelihood("importance"))
