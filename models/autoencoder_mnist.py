"""The autoencoder of Hinton and Salakhutdinov (2006), with a code of 30 numbers."""

from typing import Any

from recipe import GREY, publish, resumable

import pgmzoo as pz

mnist = pz.datasets.mnist()


def squared_error(net: pz.DeepAutoencoder) -> dict[str, Any]:
    errors = (net.reconstruct(mnist.test) - mnist.test).square().sum(1)
    return {"of": "squared error per test image", "value": float(errors.mean())}


net = pz.DeepAutoencoder([784, 1000, 500, 250, 30])
net.fit(mnist.train, epochs=15, **resumable("pretraining"))
net.fit(mnist.train, epochs=100, **resumable("tuning"))
publish(net, GREY, squared_error)
