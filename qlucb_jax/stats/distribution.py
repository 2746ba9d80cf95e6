"""The distribution of regret over seeds.

With `pool`, a statistic is over the runs on all MDPs, and its interval resamples whole MDPs: it is
for the population that they were drawn from.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax._checks import within
from qlucb_jax.stats import intervals
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.samples import Results, clusters, curves, finals, table


def summary(
    results: Results,
    variable: str = "regret",
    *,
    quantiles: Sequence[float] = (0.05, 0.95),
    cvar: float = 0.95,
    confidence: float = 0.95,
    pool: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Statistics at the last episode, each with the columns `_low` and `_high` of its interval.

    They are the mean, the median, the interquartile mean, `quantiles`, and the mean of the runs
    beyond the `cvar` quantile. An interval that cannot be trusted is left open, at infinity.
    """
    array, method = finals(results, variable), Method(confidence, seed)
    values = clusters(array, pool)
    found = intervals.quantile(values, [0.5, *quantiles], method)
    median, *others = (
        Estimate(*(part[..., i] for part in found)) for i in range(len(quantiles) + 1)
    )
    columns = {"runs": values.shape[-2] * values.shape[-1]}
    columns |= intervals.mean(values, method).columns("mean") | median.columns("median")
    columns |= intervals.interquartile_mean(values, method).columns("iqm")
    for level, estimate in zip(quantiles, others, strict=True):
        columns |= estimate.columns(f"q{100 * level:g}")
    columns |= intervals.cvar(values, cvar, method).columns(f"cvar{100 * cvar:g}")
    return table(array, pool, columns)


def quantile(
    results: Results,
    q: float | Sequence[float],
    confidence: float = 0.95,
    *,
    variable: str = "regret",
    pool: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """The `estimate` of a quantile at each episode, with a distribution-free `low` and `high`."""
    array = curves(results, variable)
    found = intervals.quantile(clusters(array, pool), q, Method(confidence, seed))
    return _labelled(results, array, pool, found, {"quantile": q})


def mean(
    results: Results,
    confidence: float = 0.95,
    *,
    variable: str = "regret",
    pool: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """The `estimate` of the mean at each episode, with its `low` and `high`."""
    array = curves(results, variable)
    found = intervals.mean(clusters(array, pool), Method(confidence, seed))
    return _labelled(results, array, pool, found, {})


def tail_probability(
    results: Results,
    threshold: float | Sequence[float],
    confidence: float = 0.95,
    *,
    variable: str = "regret",
    pool: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """The probability that the last episode's value exceeds `threshold`, with `low` and `high`."""
    within("threshold", threshold, -np.inf)
    array, method = finals(results, variable), Method(confidence, seed)
    values = clusters(array, pool)
    each = [intervals.proportion(values > level, method) for level in np.atleast_1d(threshold)]
    found = Estimate(*(np.stack(part, -1) for part in zip(*each, strict=True)))
    return _labelled(results, array, pool, found, {"threshold": threshold})


def _labelled(
    results: Results, array: xr.DataArray, pool: bool, found: Estimate, last: dict[str, Any]
) -> xr.Dataset:
    """Label an estimate, dropping the axes that the user's selection or argument lacked."""
    template = array.isel({"seed": 0} | ({"mdp": 0} if pool else {}), drop=True)
    if pool:
        template = template.drop_vars([n for n in template.coords if "mdp" in array[n].dims])
    dims = (*template.dims, *last)
    data = {
        name: (dims, part) for name, part in zip(("estimate", "low", "high"), found, strict=True)
    }
    labelled = xr.Dataset(data, template.coords).assign_coords(
        {k: np.atleast_1d(v) for k, v in last.items()}
    )
    dropped = [d for d in dims if (np.ndim(last[d]) == 0 if d in last else d not in results.dims)]
    return labelled.squeeze(dropped)
