"""The DBN of Hinton, Osindero and Teh (2006), which classifies by its top RBM's free energy.

The top RBM also learns log p(label | the layer below), as in Larochelle and Bengio (2008).
"""

from recipe import SAMPLED, error_rate, publish, resumable

import pgmzoo as pz

mnist, dbn = pz.datasets.mnist(), pz.DBN([784, 500, 500, 2000])
train, labels = mnist.train[:55_000], mnist.train_labels[:55_000]
options = {"method": "pcd", "k": 1, "discrimination": 15, "epochs": 45, "valid": False}
dbn.fit(train, labels=labels, **options, **resumable())
wrong = dbn.predict(mnist.train[55_000:]) != mnist.train_labels[55_000:]
print(f"validation error: {wrong.float().mean():.2%}")
publish(dbn, SAMPLED, error_rate)
