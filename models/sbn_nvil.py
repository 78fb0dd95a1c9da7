"""The SBN 200-200 of Mnih and Gregor (2014), by NVIL with five draws for each row."""

from recipe import SAMPLED, likelihood, publish, resumable

import pgmzoo as pz

sbn = pz.SBN([784, 200, 200])
sbn.fit(pz.datasets.mnist().train, method="nvil", particles=5, epochs=200, **resumable())
publish(sbn, SAMPLED, likelihood("elbo"))
