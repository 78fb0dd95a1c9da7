"""A binary RBM's conditionals on scikit-learn's own arrays, dense or sparse, without a model."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from pgmzoo.core.products import product
from pgmzoo.core.rows import Data
from pgmzoo.kernels.bernoulli import draw_rows
from pgmzoo.kernels.compiler import Array

_BLOCK = 2**20  # Entries handled at a time.
_MANY = 32  # Rows that repay a float32 copy of the weights, and the call of a kernel.


def means(rows: Data, weight: Array, bias: Array) -> Array:
    """P(unit = 1 | row), in the wider of the rows' and the weights' types."""
    fields = _fields(rows, weight, bias, np.result_type(rows.dtype, weight.dtype))
    return torch.from_numpy(fields).sigmoid_().numpy()


def draws(rows: Data, weight: Array, bias: Array, stream: Any) -> Array:
    """The other layer's states given the rows, from a NumPy `RandomState`."""
    if rows.shape[0] < _MANY:
        chances = expit(_fields(rows, weight, bias, weight.dtype))
        return stream.random_sample(chances.shape) < chances
    return draw_rows(_fields(rows, weight, bias, np.float32), next_key(stream))


def next_key(stream: Any) -> int:
    return int(stream.random_sample() * 2**53)


def log_conditionals(
    rows: Data, columns: Array, weight: Array, visible_bias: Array, hidden_bias: Array
) -> Array:
    """log p(x_i | the other columns), for one column i in each row."""
    count = rows.shape[0]
    kind = np.float32 if count >= _MANY else weight.dtype
    weight, size = np.ascontiguousarray(weight, kind), max(1, _BLOCK // max(weight.shape))
    changes = _tensor(1 - 2 * np.asarray(rows[np.arange(count), columns]).ravel(), kind)
    gains = changes * _tensor(visible_bias[columns], kind)
    for part in (slice(first, first + size) for first in range(0, count, size)):
        fields = torch.from_numpy(_fields(rows[part], weight, hidden_bias, kind))
        flipped = fields.addcmul(changes[part, None], _tensor(weight[columns[part]], kind))
        gains[part] += softplus(flipped).sub_(softplus(fields)).sum(1)
    return logsigmoid(-gains).numpy()


def _fields(rows: Data, weight: Array, bias: Array, kind: Any) -> Array:
    rows, weight = rows.astype(kind, copy=False), weight.astype(kind, copy=False)
    if kind == np.float32 and rows.shape[0] >= _MANY and not sparse.issparse(rows):
        sums = product(_tensor(rows, kind), _tensor(weight, kind)).numpy()
    else:
        sums = rows @ weight
    sums += bias.astype(kind, copy=False)
    return sums


def _tensor(values: Any, kind: Any) -> Tensor:
    """torch shares only memory that may be written to and that runs forwards."""
    array = np.asarray(values, kind)
    return torch.from_numpy(array if array.flags.writeable and array.flags.forc else array.copy())
