"""R-hat and effective sample sizes by ArviZ, which is shown only what moves.

It would give a constant a full effective size, and chains frozen at different values no R-hat.
"""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.display import counted
from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.diagnostics.report import Report

FEWEST_CHAINS, FEWEST_DRAWS = 2, 20
# The worst of hundreds of R-hats would pass the customary 1.01 by chance alone.
_MOST_R_HAT, _LEAST_ESS = 1.05, 100
_MOST_JUDGED = 200  # Of one variable's series, as ArviZ takes milliseconds for each.
_ROUNDING = 1e-5  # A series that varies by less than this share of its size is a constant.

Series = NDArray[Any]  # Shape (chain, draw, series).


class _Line(NamedTuple):
    total: int
    frozen: int
    stuck: int
    r_hat: float
    ess: float


def check(draws: Any) -> Report:
    """Judge draws that you already have.

    Args:
        draws: An `xarray.Dataset` with the dimensions "chain" and "draw", such as a posterior's
            `draws`; or arrays of shape (chain, draw, ...) by name, as from Pyro's
            `MCMC.get_samples(group_by_chain=True)`.
    """
    import xarray

    if not isinstance(draws, Mapping) or not draws:
        raise ValueError("draws must be an xarray.Dataset or a dict of at least one array")
    if not isinstance(draws, xarray.Dataset):
        draws = xarray.Dataset({name: _labelled(name, values) for name, values in draws.items()})
    for name, values in draws.items():
        sizes = values.sizes
        if sizes.get("chain", 0) < FEWEST_CHAINS or sizes.get("draw", 0) < FEWEST_DRAWS:
            raise ValueError(
                f"{name!r} needs at least {FEWEST_CHAINS} along 'chain' and {FEWEST_DRAWS} along "
                f"'draw', but has {dict(sizes)}"
            )
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise ValueError(f"the draws of {name!r} must be finite numbers")
    return judge("Draws", draws, {name: name for name in draws})


def judge(sampler: str, dataset: Any, watched: Mapping[str, str]) -> Report:
    """`watched` leads from each variable to the one whose R-hat and ESS stand for it."""
    import pandas as pd

    lines = {
        name: _line(_series(dataset[name]), _series(dataset[by])) for name, by in watched.items()
    }
    summary = pd.DataFrame(list(lines.values()), pd.Index(list(lines), name="variable"))
    problems = [problem for name, line in lines.items() for problem in _problems(name, line)]
    if all(line.frozen == line.total for line in lines.values()):
        problems.append("nothing ever changed, so the chains show nothing")
    size = f"{dataset.sizes['chain']} chains of {dataset.sizes['draw']:,} draws"
    return Report(f"{sampler} ({size})", problems, summary, dataset)


def _labelled(name: str, values: Data) -> tuple[list[str], NDArray[Any]]:
    array = as_tensor(values, repr(name)).cpu().numpy()
    names = ["chain", "draw", *(f"{name}_{axis}" for axis in range(array.ndim))]
    return names[: array.ndim], array


def _series(values: Any) -> Series:
    array = values.transpose("chain", "draw", ...).to_numpy()
    array = array.astype(np.int8) if array.dtype == bool else array
    return array.reshape(*array.shape[:2], array[0, 0].size)


def _line(states: Series, smooth: Series) -> _Line:
    still, frozen = _is_constant(states, 1).all(0), _is_constant(states, (0, 1))
    judged = _most_doubtful(smooth[..., ~still & ~_is_constant(smooth, (0, 1))])
    return _Line(still.size, int(frozen.sum()), int((still & ~frozen).sum()), *_worst(judged))


def _is_constant(series: Series, axis: int | tuple[int, int]) -> NDArray[np.bool_]:
    low, high = series.min(axis).astype(float), series.max(axis).astype(float)
    return high - low <= _ROUNDING * np.maximum(abs(low), abs(high))


def _most_doubtful(series: Series) -> Series:
    """Those whose chains' halves differ most, for their spread."""
    halves = np.concatenate([half.mean(1) for half in np.array_split(series, 2, axis=1)])
    doubt = halves.std(0) / series.std((0, 1), dtype=float)
    return series[..., np.argsort(-doubt)[:_MOST_JUDGED]]


def _worst(series: Series) -> tuple[float, float]:
    """The largest rank-normalised split R-hat and the smallest bulk ESS."""
    if not series.size:
        return np.nan, np.nan
    import xarray

    dataset = xarray.Dataset({"series": (("chain", "draw", "number"), series.astype(float))})
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces 1.0 on import.
        import arviz

        # The tails' R-hat is NaN for a series with two values, and would hide the bulk's.
        r_hats = [arviz.rhat(dataset, method=m)["series"].to_numpy() for m in ("z_scale", "folded")]
        sizes = arviz.ess(dataset)["series"].to_numpy()
    return float(np.fmax.reduce(np.concatenate(r_hats))), float(np.fmin.reduce(sizes))


def _problems(name: str, line: _Line) -> list[str]:
    signs = {
        f"{line.stuck:,} of {line.total:,} never changed, and differ between chains": line.stuck,
        f"R-hat is {line.r_hat:.2f}, above {_MOST_R_HAT}": line.r_hat > _MOST_R_HAT,
        f"the draws are worth {counted(round(np.nan_to_num(line.ess)), 'independent one')}": (
            line.ess < _LEAST_ESS
        ),
    }
    found = [sign for sign, seen in signs.items() if seen]
    return [f"{name}: {'; '.join(found)}"] if found else []
