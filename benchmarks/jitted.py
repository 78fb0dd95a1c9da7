"""An RBM's Gibbs sweeps and AIS rungs as one `jax.jit` scan each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import sigmoid, softplus
from torch import Tensor

import pgmzoo as pz


def _draw(key: Any, field: Any) -> Any:
    return jax.random.bernoulli(key, sigmoid(field)).astype(jnp.float32)


@partial(jax.jit, static_argnames="weigh")
def _scan(weight: Any, bias: Any, hidden_bias: Any, start: Any, betas: Any, weigh: bool) -> Any:
    def rung(carry: Any, given: Any) -> Any:
        (x, total), (keys, old, new) = carry, given
        field = x @ weight + hidden_bias
        if weigh:
            total += (new - old) * (x @ bias) + (softplus(new * field) - softplus(old * field)).sum(
                1
            )
        hidden = _draw(keys[0], new * field)
        return (_draw(keys[1], new * (hidden @ weight.T + bias)), total), None

    keys = jax.random.split(jax.random.key(0), (len(betas) - 1, 2))
    return jax.lax.scan(rung, (start, jnp.zeros(len(start))), (keys, betas[:-1], betas[1:]))[0]


def jax_run(rbm: pz.RBM, start: Tensor, steps: int, anneal: bool) -> Callable[[], object]:
    """Compiled already."""
    arrays = [jnp.asarray(t.detach().numpy()) for t in (*rbm.parameters(), start)]
    betas = jnp.linspace(0 if anneal else 1, 1, steps + 1)

    def run() -> object:
        return jax.block_until_ready(_scan(*arrays, betas, anneal))

    run()
    return run
