"""Estimates with intervals, from arrays `[..., unit, run]` whose units are independent.

A smooth statistic is a mean of influence values to first order, so one interval for a mean serves
them all. A side that the data cannot bound is infinite.
"""

from typing import NamedTuple

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from qlucb_jax._checks import within
from qlucb_jax.stats.axes import Array

FEWEST_UNITS = 20  # below this, not even a studentised bootstrap covers skewed data
FEWEST_IN_TAIL = 25  # runs, for the mean of a tail
MOST_RESAMPLED = 5000  # units; above this, the t interval is as good
_RESAMPLES = 999


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array

    def columns(self, name: str) -> dict[str, Array]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def open_unless(self, is_trusted: ArrayLike) -> "Estimate":
        low = np.where(is_trusted, self.low, -np.inf)
        high = np.where(is_trusted, self.high, np.inf)
        return Estimate(self.value, low, high)


class Method(NamedTuple):
    """The confidence of intervals, and the seed of any resampling."""

    confidence: float = 0.95
    seed: int = 0

    @property
    def tail(self) -> float:
        within("confidence", self.confidence, 0, 1, closed=False)
        return (1 - self.confidence) / 2


def mean(values: Array, method: Method, estimate: Array | None = None) -> Estimate:
    """The mean, or `estimate` if `values` are its influence values, with a bootstrap-t interval."""
    tail = method.tail
    units = _unit_means(values)
    count = units.shape[-1]
    centre = units.mean(-1)
    estimate = centre if estimate is None else estimate
    if count < FEWEST_UNITS:
        return Estimate(estimate, estimate, estimate).open_unless(False)
    is_finite = np.isfinite(centre)
    if not is_finite.all():
        units = np.where(is_finite[..., None], units, 0)
        centre = units.mean(-1)
    spread = np.where(np.ptp(units, -1) > 0, units.std(-1), 0)
    if count > MOST_RESAMPLED:
        upper = scipy.special.stdtrit(count - 1, 1 - tail) / np.sqrt(count - 1)
        lower = -upper
    else:
        scale = np.where(spread > 0, spread, np.inf)[..., None]
        pivots = _pivots((units - centre[..., None]) / scale, method)
        lower, upper = np.where(spread > 0, pivots, 0)
    found = Estimate(estimate, estimate - upper * spread, estimate - lower * spread)
    return found.open_unless(is_finite)


def standard_deviation(values: Array) -> Array:
    """The sample standard deviation of the runs. It is NaN for one run, or if any is infinite."""
    runs = _runs(values)
    if runs.shape[-1] < 2:
        return np.full(runs.shape[:-1], np.nan)
    with np.errstate(invalid="ignore"):
        return np.asarray(runs.std(-1, ddof=1))


def standard_error(values: Array) -> Array:
    """The standard error of the mean, from the spread between the independent units."""
    return np.asarray(standard_deviation(_unit_means(values)[..., None]) / values.shape[-2] ** 0.5)


def quantile(values: Array, levels: ArrayLike, method: Method) -> Estimate:
    """Quantiles `[..., level]`, with intervals from order statistics that hold for any law.

    Runs within a unit are not independent, so there the interval is Woodruff's.
    """
    within("q", levels, 0, 1)
    levels = np.atleast_1d(levels)
    ordered = _sorted(values)
    count = ordered.shape[-1]
    estimate = _interpolate(ordered, levels)
    if values.shape[-1] == 1:
        below = scipy.special.bdtr(np.arange(count + 1), count, levels[:, None])
        first = (below <= method.tail).sum(-1) - 1
        last = (below < 1 - method.tail).sum(-1)
    else:
        is_below = values[..., None, :, :] <= estimate[..., None, None]
        share = mean(is_below.astype(float), method, levels)
        # With few units beyond a quantile, its spread between them is not seen.
        share = share.open_unless(np.minimum(levels, 1 - levels) * values.shape[-2] >= 2)
        first = np.floor(share.low * count) - 1
        last = np.ceil(share.high * count)
    return Estimate(estimate, _order_statistic(ordered, first), _order_statistic(ordered, last))


def sample_quantiles(values: Array, levels: ArrayLike) -> Array:
    return _interpolate(_sorted(values), np.asarray(levels))


def interquartile_mean(values: Array, method: Method) -> Estimate:
    ordered = _sorted(values)
    cut = ordered.shape[-1] // 4
    middle = ordered[..., cut : ordered.shape[-1] - cut]
    clipped = np.clip(values, middle[..., :1, None], middle[..., -1:, None])
    return mean(clipped * ordered.shape[-1] / middle.shape[-1], method, middle.mean(-1))


def cvar(values: Array, level: float, method: Method) -> Estimate:
    """The mean of the worst 1 − `level` of the distribution."""
    within("cvar", level, 0, 1, closed=False)
    runs = _runs(values)
    edge = np.quantile(runs, level, axis=-1, method="inverted_cdf")[..., None, None]
    excess = np.subtract(values, edge, out=np.zeros(values.shape), where=values > edge)
    found = mean(edge + excess / (1 - level), method)
    return found.open_unless(runs.shape[-1] * (1 - level) >= FEWEST_IN_TAIL - 1e-9)


def proportion(hits: Array, method: Method) -> Estimate:
    """The share of true values, with Clopper and Pearson's interval if runs are independent."""
    if hits.shape[-1] > 1:
        return probability(hits.astype(float), method)
    return binomial(hits.sum((-2, -1)), hits.shape[-2], method)


def binomial(hits: Array, count: int, method: Method) -> Estimate:
    inverse = scipy.special.betaincinv
    low = np.where(hits > 0, inverse(np.maximum(hits, 1), count - hits + 1, method.tail), 0)
    high = np.where(
        hits < count, inverse(hits + 1, np.maximum(count - hits, 1), 1 - method.tail), 1
    )
    return Estimate(hits / count, low, high)


def probability(values: Array, method: Method, estimate: Array | None = None) -> Estimate:
    """`mean` for a probability. Even if all units agree, a rare other kind may have been missed."""
    found = mean(values, method, estimate)
    unseen = 1 - method.tail ** (1 / values.shape[-2])
    low = np.minimum(found.low, found.value * (1 - unseen))
    high = np.maximum(found.high, found.value + (1 - found.value) * unseen)
    hoeffding = np.sqrt(-np.log(method.tail) / (2 * values.shape[-2]))  # holds for any law
    low = np.maximum(low, found.value - hoeffding)
    high = np.minimum(high, found.value + hoeffding)
    return Estimate(found.value, low.clip(0, 1), high.clip(0, 1))


def _pivots(standardised: Array, method: Method) -> Array:
    """The two quantiles, over resamples of the units, of their mean over their spread."""
    count = standardised.shape[-1]
    rows = standardised.reshape(-1, count)
    picks = np.random.default_rng(method.seed).integers(count, size=(_RESAMPLES, count))
    picks += np.arange(_RESAMPLES)[:, None] * count
    weights = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).T / count
    rank = int((_RESAMPLES + 1) * method.tail + 1e-9) - 1
    found = []
    for chunk in np.array_split(rows, len(rows) // 2048 + 1):
        means = chunk @ weights
        variances = chunk**2 @ weights - means**2
        pivots = np.copysign(np.full(means.shape, np.inf), means)  # a resample of equal values
        np.divide(means, np.sqrt(abs(variances)), out=pivots, where=variances > 1e-12)
        pivots.sort(-1)
        found.append(_order_statistic(pivots, np.array([rank, _RESAMPLES - 1 - rank])))
    return np.concatenate(found).T.reshape(2, *standardised.shape[:-1])


def _unit_means(values: Array) -> Array:
    return np.asarray(values.mean(-1)) if values.shape[-1] > 1 else values[..., 0]


def _runs(values: Array) -> Array:
    return values.reshape(*values.shape[:-2], -1)


def _sorted(values: Array) -> Array:
    ordered = _runs(np.array(values, order="C"))
    ordered.sort(-1)
    return ordered


def _order_statistic(ordered: Array, rank: Array) -> Array:
    """Entries of sorted rows, which are infinite past either end."""
    count = ordered.shape[-1]
    index = np.broadcast_to(np.clip(rank, 0, count - 1), (*ordered.shape[:-1], rank.shape[-1]))
    inside = np.take_along_axis(ordered, index.astype(int), -1)
    return np.where(rank < 0, -np.inf, np.where(rank >= count, np.inf, inside))


def _interpolate(ordered: Array, levels: Array) -> Array:
    """As `np.quantile`, but a run that never arrived, and is infinite, gives no NaN."""
    position = levels * (ordered.shape[-1] - 1)
    below, above = (_order_statistic(ordered, rounded(position)) for rounded in (np.floor, np.ceil))
    step = np.subtract(above, below, out=np.zeros(below.shape), where=above > below)
    return np.asarray(below + position % 1 * step)
