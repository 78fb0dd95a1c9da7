"""The zoo's DBM, fine-tuned by backpropagation (Salakhutdinov, Hinton 2009)."""

from recipe import GREY, error_rate, publish, resumable

import pgmzoo as pz

mnist, dbm = pz.datasets.mnist(), pz.load("dbm-mnist")
dbm.fine_tune(mnist.train, mnist.train_labels, epochs=50, valid=False, **resumable())
publish(dbm, GREY, error_rate)
