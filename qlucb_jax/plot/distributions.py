"""The distribution of final regret. The shared arguments are those of `regret`."""

from typing import Any

import numpy as np
import xarray as xr

from qlucb_jax._checks import whole
from qlucb_jax.plot.canvas import (
    Canvas,
    Labels,
    Styles,
    band_text,
    by_mdp,
    final_label,
    log_scale,
    shade,
)
from qlucb_jax.stats import intervals
from qlucb_jax.stats.samples import Results, clusters, coordinate, finals

_STEPS = 150  # drawn at each end of a distribution, and between them


def histogram(
    results: Results,
    variable: str = "regret",
    *,
    bins: int = 60,
    pool: bool | None = None,
    ax: Any = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Any:
    """The share of runs in each of `bins` bins, which the agents share."""
    array, bins = _finite(finals(results, variable)), whole("bins", bins)
    titles, parts, _ = by_mdp(array, pool)
    canvas = Canvas(titles, ax, labels, styles)
    for panel, part in zip(canvas.axes, parts, strict=True):
        low, high = float(part.min()), float(part.max())
        margin = 0 if high - low > 1e-9 * abs(high) else max(abs(high) / 100, 0.5)
        edges = np.linspace(low - margin, high + margin, bins + 1)
        for agent, style in canvas.agents(part):
            shares = np.histogram(part[agent], edges)[0] / part[agent].size
            panel.plot(np.repeat(edges, 2), [0, *np.repeat(shares, 2), 0], **style)
            panel.stairs(shares, edges, fill=True, color=style["color"], alpha=0.18)
    return canvas.finish(final_label(array), "Share of runs", f"{parts[0][0].size:,} runs each")


def ecdf(
    results: Results,
    variable: str = "regret",
    *,
    confidence: float = 0.95,
    pool: bool | None = None,
    ax: Any = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Any:
    """The share of runs at or below each value, with a pointwise confidence band."""
    array = finals(results, variable)
    return _shares(array, final_label(array), False, confidence, pool, ax, labels, styles)


def tail(
    results: Results,
    variable: str = "regret",
    *,
    confidence: float = 0.95,
    pool: bool | None = None,
    ax: Any = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Any:
    """The share of runs at or above each value, on a logarithmic axis."""
    array = finals(results, variable)
    return _shares(array, final_label(array), True, confidence, pool, ax, labels, styles)


def profile(
    results: Results,
    variable: str = "regret",
    *,
    confidence: float = 0.95,
    ax: Any = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Any:
    """A performance profile: the `ecdf` over all MDPs of regret as a share of its limit."""
    array = finals(results, variable)
    if "episode" not in results.coords:
        raise ValueError(
            "profile divides by the number of episodes, and this selection has lost its episode "
            "coordinate: select without drop=True"
        )
    most = array["episode"].item() * coordinate(array, "H") * coordinate(array, "reward_scale")
    name = f"{final_label(array)} / (K × H × reward range)"
    scaled = array.copy(data=array.values / most[..., None])
    return _shares(scaled, name, False, confidence, array.sizes["mdp"] > 1, ax, labels, styles)


def _shares(
    array: xr.DataArray,
    name: str,
    is_tail: bool,
    confidence: float,
    pool: bool | None,
    ax: Any,
    labels: Labels,
    styles: Styles,
) -> Any:
    titles, parts, pooled = by_mdp(_finite(array), pool)
    canvas, method, is_whole = (
        Canvas(titles, ax, labels, styles),
        intervals.Method(confidence),
        True,
    )
    for panel, part in zip(canvas.axes, parts, strict=True):
        for agent, style in canvas.agents(part):
            values = clusters(part[agent], pooled).reshape(
                part.sizes["mdp"] if pooled else part.sizes["seed"], -1
            )
            x, shares = _steps(-values if is_tail else values, method)
            x = -x if is_tail else x
            panel.plot([x[0], *x], [0, *shares.value], drawstyle="steps-post", **style)
            has_band = not pooled or len(values) >= intervals.FEWEST_UNITS
            is_whole &= has_band and shade(panel, x, shares.low, shares.high, style, step="post")
        if is_tail:
            log_scale(panel, "y", 1)
            panel.set_ylim(0.5 / part[0].size, 1.3)
    y_label = f"Share of runs at or {'above' if is_tail else 'below'}"
    return canvas.finish(name, y_label, band_text("Share", confidence, is_whole))


def _steps(values: Any, method: intervals.Method) -> tuple[Any, intervals.Estimate]:
    """Some of the values `[unit, run]`, densest at the ends, and the share at or below each."""
    ordered = np.sort(values, None)
    ends = np.geomspace(1, len(ordered), _STEPS).astype(int) - 1
    ranks = np.concatenate([ends, -1 - ends, np.linspace(0, len(ordered) - 1, _STEPS).astype(int)])
    x = np.unique(ordered[ranks])
    if values.shape[1] == 1:
        return x, intervals.binomial(ordered.searchsorted(x, "right"), len(ordered), method)
    shares = np.stack([(values <= edge).mean(-1) for edge in x])
    return x, intervals.probability(shares[..., None], method)


def _finite(array: xr.DataArray) -> xr.DataArray:
    if not np.isfinite(array.values).all():
        raise ValueError(f"{array.name} is infinite for some runs: clip it to draw it")
    return array
