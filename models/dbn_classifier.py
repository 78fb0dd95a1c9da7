"""A stack of RBMs, 500-500-2000, fine-tuned by backpropagation (Hinton, Salakhutdinov 2006)."""

from recipe import GREY, error_rate, publish, resumable

import pgmzoo as pz

mnist, dbn = pz.datasets.mnist(), pz.DBN([784, 500, 500, 2000])
dbn.fit(mnist.train, method="pcd", k=1, epochs=30, valid=False, **resumable("pretraining"))
dbn.fine_tune(mnist.train, mnist.train_labels, epochs=50, valid=False, **resumable("tuning"))
publish(dbn, GREY, error_rate)
