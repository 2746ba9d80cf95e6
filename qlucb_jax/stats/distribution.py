"""The distribution of regret over seeds.

With `pool`, a statistic is over the runs on all MDPs, and its interval resamples whole MDPs: it is
for the population that they were drawn from.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from qlucb_jax._checks import within
from qlucb_jax.stats import intervals, statistic
from qlucb_jax.stats.axes import Results
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.samples import clusters, curves, finals, raw_finals, table


def summary(
    results: Results,
    variable: str | Sequence[str] = "regret",
    *,
    statistics: str | Sequence[str] | None = None,
    quantiles: Sequence[float] = (0.05, 0.95),
    cvar: float = 0.95,
    confidence: float = 0.95,
    pool: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Statistics at the last episode, each with the columns `_low` and `_high` of its interval.

    A side of an interval that cannot be trusted is infinite. The mean also has `sd`, the standard
    deviation of the runs, and `se`, its standard error.

    Args:
        results: What `ql.run` or `episodes_to_gap` returned, or a selection of it.
        variable: One name, or a list of them. With a list, each column begins with its variable's
            name, as in `switches_mean`.
        statistics: The statistics to compute, from "mean", "median", "iqm" (the interquartile
            mean), quantiles such as "q90", and CVaRs such as "cvar95". By default, the first three,
            `quantiles` and `cvar`.
        quantiles: The levels of the quantiles, if `statistics` is not given.
        cvar: The quantile beyond which the CVaR averages the runs, if `statistics` is not given.
        confidence: The level of the intervals.
        pool: Treat the runs on all MDPs together. The intervals then resample whole MDPs.
        seed: The seed of the bootstrap.
    """
    if statistics is None:
        within("quantiles", quantiles, 0, 1)
        within("cvar", cvar, 0, 1, closed=False)
        percentiles = [f"q{100 * level:.10g}" for level in quantiles]
        statistics = ["mean", "median", "iqm", *percentiles, f"cvar{100 * cvar:.10g}"]
    names = [statistics] if isinstance(statistics, str) else list(statistics)
    method = Method(confidence, seed)

    def of(part: Results) -> pd.DataFrame:
        if isinstance(variable, str):
            return _summary(finals(part, variable), names, method, pool)
        return _side_by_side(part, variable, names, method, pool)

    if "target" not in getattr(results, "dims", ()):
        return of(results)
    tables = {target: of(results.sel(target=target)) for target in results["target"].values}
    return pd.concat(tables, names=["target"])


def quantile(
    results: Results,
    q: float | Sequence[float],
    confidence: float = 0.95,
    *,
    variable: str = "regret",
    pool: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """The `estimate` of a quantile at each episode, with a distribution-free `low` and `high`.

    Args:
        results: What `ql.run` returned, or a selection of it.
        q: A level between 0 and 1, or several.
        confidence: The level of the intervals.
        variable: The measured variable to use.
        pool: Treat the runs on all MDPs together. The intervals then resample whole MDPs.
        seed: The seed of the bootstrap.
    """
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
    """The `estimate` of the mean at each episode, with its `low` and `high`.

    Args:
        results: What `ql.run` returned, or a selection of it.
        confidence: The level of the intervals.
        variable: The measured variable to use.
        pool: Treat the runs on all MDPs together. The intervals then resample whole MDPs.
        seed: The seed of the bootstrap.
    """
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
    """The probability that the last episode's value exceeds `threshold`, with `low` and `high`.

    Args:
        results: What `ql.run` returned, or a selection of it.
        threshold: A value of the variable, or several.
        confidence: The level of the intervals.
        variable: The measured variable to use.
        pool: Treat the runs on all MDPs together. The intervals then resample whole MDPs.
        seed: The seed of the bootstrap.
    """
    within("threshold", threshold, -np.inf)
    array = finals(results, variable)
    method = Method(confidence, seed)
    values = clusters(array, pool)
    each = [intervals.proportion(values > level, method) for level in np.atleast_1d(threshold)]
    found = Estimate(*(np.stack(part, -1) for part in zip(*each, strict=True)))
    return _labelled(results, array, pool, found, {"threshold": threshold})


def _summary(array: xr.DataArray, names: list[str], method: Method, pool: bool) -> pd.DataFrame:
    values = clusters(array, pool)
    columns = {"runs": np.asarray(values.shape[-2] * values.shape[-1])}
    for name in names:
        columns |= statistic.columns(name, values, method)
    return table(array, pool, columns)


def _side_by_side(
    results: Results, variables: Sequence[str], names: list[str], method: Method, pool: bool
) -> pd.DataFrame:
    """The summaries of several variables, with NaN for an agent that lacks one."""
    if not len(variables) or isinstance(results, xr.DataArray):
        raise ValueError("several variables need the whole Dataset, and at least one name")
    joined = _summary(raw_finals(results, variables[0]), [], method, pool)
    for variable in dict.fromkeys(variables):
        own = _summary(finals(results, variable), names, method, pool)
        joined = joined.join(own.drop(columns="runs").add_prefix(f"{variable}_"))
    return joined


def _labelled(
    results: Results, array: xr.DataArray, pool: bool, found: Estimate, last: dict[str, ArrayLike]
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
