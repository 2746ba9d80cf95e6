"""The bands around curves, and the words that say what they are."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from qlucb_jax.plot.looks import Style
from qlucb_jax.stats import intervals
from qlucb_jax.stats import statistic as statistics
from qlucb_jax.stats.axes import Array
from qlucb_jax.stats.intervals import Estimate, Method


def estimates(
    statistic: str, samples: Sequence[Array], method: Method
) -> tuple[list[Estimate], str]:
    """The statistic of each sample `[..., unit, run]` with a band, and what the bands mean.

    If any sample is too small for an interval of its mean, all get standard errors instead, so
    that the bands of one figure mean one thing.
    """
    found = [statistics.estimate(statistic, values, method) for values in samples]
    is_few = any(values.shape[-2] < intervals.FEWEST_UNITS for values in samples)
    if statistic == "mean" and is_few:
        errors = map(intervals.standard_error, samples)
        found = [
            Estimate(mean.value, mean.value - error, mean.value + error)
            for mean, error in zip(found, errors, strict=True)
        ]
        meaning = "Mean ± standard error"
    else:
        meaning = confidence_text(statistics.in_words(statistic), method)
    is_whole = all(np.isfinite([band.low, band.high]).all() for band in found)
    return found, meaning + gap_text(is_whole)


def shade(
    ax: Axes, x: Array, band: Estimate, style: Style, step: Literal["post"] | None = None
) -> None:
    """Draw a band where both of its ends are known."""
    is_known = np.isfinite(band.low) & np.isfinite(band.high)
    low = np.where(is_known, band.low, np.nan)
    high = np.where(is_known, band.high, np.nan)
    if len(x) == 1:
        bar(ax, x, Estimate(band.value, low, high), style)
    else:
        ax.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0, step=step)


def bar(ax: Axes, x: Array, band: Estimate, style: Style) -> None:
    """Draw a band at separate points."""
    is_known = np.isfinite(band.low) & np.isfinite(band.high)
    ends = band.low[is_known], band.high[is_known]
    ax.vlines(x[is_known], *ends, color=style["color"], alpha=0.3, linewidth=5)


def confidence_text(what: str, method: Method) -> str:
    return f"{what} and {100 * method.confidence:g}% confidence band"


def gap_text(is_whole: bool) -> str:
    return "" if is_whole else "\nNo band where the data are too few"
