"""Statistics by name, so that a table, a choice of agent and a figure all mean the same by one."""

import re

import numpy as np

from qlucb_jax.stats import intervals
from qlucb_jax.stats.axes import Array
from qlucb_jax.stats.intervals import Estimate, Method


def estimate(statistic: str, values: Array, method: Method) -> Estimate:
    """The named statistic of `[..., unit, run]`, with its interval."""
    if statistic == "mean":
        return intervals.mean(values, method)
    if statistic == "iqm":
        return intervals.interquartile_mean(values, method)
    kind, level = _kind_and_level(statistic)
    if kind == "cvar":
        return intervals.cvar(values, level, method)
    return Estimate(*(part[..., 0] for part in intervals.quantile(values, level, method)))


def columns(statistic: str, values: Array, method: Method) -> dict[str, Array]:
    """A table's columns for the statistic. The mean comes with `sd` and `se`."""
    found = estimate(statistic, values, method).columns(statistic)
    if statistic == "mean":
        found["sd"] = intervals.standard_deviation(values)
        found["se"] = intervals.standard_error(values)
    return found


def in_words(statistic: str) -> str:
    words = {"mean": "Mean", "median": "Median", "iqm": "Interquartile mean"}
    if statistic in words:
        return words[statistic]
    kind, level = _kind_and_level(statistic)
    return f"{100 * level:g}% {'CVaR' if kind == 'cvar' else 'quantile'}"


def _kind_and_level(statistic: str) -> tuple[str, float]:
    name = "q50" if statistic == "median" else str(statistic)
    match = re.fullmatch(r"(q|cvar)(\d+(?:\.\d+)?(?:e-\d+)?)", name)
    if not match or float(match[2]) > 100:
        raise ValueError(
            f'unknown statistic {statistic!r}: the choices are "mean", "median", "iqm", a quantile '
            'in percent such as "q90", and the mean beyond one such as "cvar95"'
        )
    return match[1], float(np.round(float(match[2]) / 100, 15))
