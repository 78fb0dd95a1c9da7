"""A DBM 500-1000: the pretraining of 2009, and then both layers together by centered PCD."""

from recipe import SAMPLED, likelihood, publish, resumable

import pgmzoo as pz

train, dbm = pz.datasets.mnist().train, pz.DBM([784, 500, 1000])
dbm.fit(train, method=None, epochs=25, **resumable("pretraining"))
dbm.fit(train, epochs=55, **resumable("joint"))
publish(dbm, SAMPLED, likelihood("ais"))
