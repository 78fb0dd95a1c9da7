"""The SBN 200-200 of Mnih and Gregor (2014), by wake-sleep."""

from recipe import SAMPLED, likelihood, publish, resumable

import pgmzoo as pz

sbn = pz.SBN([784, 200, 200])
sbn.fit(pz.datasets.mnist().train, method="wake-sleep", epochs=320, **resumable())
publish(sbn, SAMPLED, likelihood("elbo"))
