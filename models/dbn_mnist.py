"""A DBN 500-2000: one RBM after the other, and then reweighted wake-sleep."""

from recipe import SAMPLED, likelihood, publish, resumable

import pgmzoo as pz

train, dbn = pz.datasets.mnist().train, pz.DBN([784, 500, 2000])
dbn.fit(train, method="pcd", epochs=30, **resumable("pretraining"))
dbn.fit(train, method="rws", epochs=45, **resumable("tuning"))
publish(dbn, SAMPLED, likelihood("importance"))
