"""The distributions of final regret, with all agents on one axis."""

import numpy as np
import xarray as xr

from qlucb_jax._checks import whole
from qlucb_jax.plot import bands
from qlucb_jax.plot.canvas import (
    Canvas,
    Drawn,
    Labels,
    Panels,
    Split,
    Styles,
    by_mdp,
    final_label,
    require_finite,
)
from qlucb_jax.plot.looks import changed
from qlucb_jax.stats import intervals
from qlucb_jax.stats.axes import Array, Results, coordinate
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.samples import finals
from qlucb_jax.stats.unfinished import available

_STEPS = 150  # drawn at each end of a distribution, and between them


def histogram(
    results: Results,
    variable: str = "regret",
    *,
    bins: int = 60,
    pool: bool | None = None,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """The share of runs in each of `bins` bins, which the agents share.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: The measured variable to draw.
        bins: The number of bins.
        pool: Draw all MDPs in one panel. By default, this is done if there are more than 12.
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Matplotlib line properties for each agent, by name.
    """
    bins = whole("bins", bins)
    array, note = _finals(results, variable)
    split = by_mdp(array, pool)
    canvas = Canvas(split.titles, ax, labels, styles, note)
    lines = canvas.agents(array)
    for panel, part in zip(canvas.axes, split.parts, strict=True):
        edges = bin_edges(part.values, bins)
        for runs, style in zip(part.values, lines, strict=True):
            shares = np.histogram(runs, edges)[0] / runs.size
            peak_marked = changed(style, markevery=[2 * shares.argmax() + 1])
            panel.plot(np.repeat(edges, 2), [0, *np.repeat(shares, 2), 0], **peak_marked)
            panel.stairs(shares, edges, fill=True, color=style["color"], alpha=0.18)
    return canvas.finish(final_label(array), "Share of runs", split.runs)


def ecdf(
    results: Results,
    variable: str = "regret",
    *,
    confidence: float = 0.95,
    pool: bool | None = None,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """The share of runs at or below each value, with a pointwise confidence band.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: The measured variable to draw.
        confidence: The level of the band.
        pool: Draw all MDPs in one panel. By default, this is done if there are more than 12.
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Matplotlib line properties for each agent, by name.
    """
    array, note = _finals(results, variable)
    split = by_mdp(array, pool)
    canvas = Canvas(split.titles, ax, labels, styles, note)
    return _draw_shares(canvas, split, final_label(array), Method(confidence), is_tail=False)


def tail(
    results: Results,
    variable: str = "regret",
    *,
    confidence: float = 0.95,
    pool: bool | None = None,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """The share of runs at or above each value, on a logarithmic axis.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: The measured variable to draw.
        confidence: The level of the band.
        pool: Draw all MDPs in one panel. By default, this is done if there are more than 12.
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Matplotlib line properties for each agent, by name.
    """
    array, note = _finals(results, variable)
    split = by_mdp(array, pool)
    canvas = Canvas(split.titles, ax, labels, styles, note)
    return _draw_shares(canvas, split, final_label(array), Method(confidence), is_tail=True)


def profile(
    results: Results,
    variable: str = "regret",
    *,
    confidence: float = 0.95,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """A performance profile: the `ecdf` over all MDPs of regret as a share of its limit.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: The measured variable to draw.
        confidence: The level of the band.
        ax: The Axes to draw in. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Matplotlib line properties for each agent, by name.
    """
    array, note = _finals(results, variable)
    if "episode" not in results.coords:
        raise ValueError(
            "profile divides by the number of episodes, and this selection has lost its episode "
            "coordinate: select without drop=True"
        )
    most = array["episode"].item() * coordinate(array, "H") * coordinate(array, "reward_scale")
    name = f"{final_label(array)}\n/ (K × H × reward range)"
    scaled = array.copy(data=array.values / most[..., None])
    split = by_mdp(scaled, array.sizes["mdp"] > 1)
    canvas = Canvas(split.titles, ax, labels, styles, note)
    return _draw_shares(canvas, split, name, Method(confidence), is_tail=False)


def bin_edges(values: Array, bins: int) -> Array:
    """Equal bins over the values, widened if they are all alike."""
    low = values.min()
    high = values.max()
    margin = 0 if high - low > 1e-9 * abs(high) else max(abs(high) / 100, 0.5)
    return np.asarray(np.linspace(low - margin, high + margin, bins + 1))


def _finals(results: Results, variable: str) -> tuple[xr.DataArray, str]:
    results, note = available(results, variable)
    return require_finite(finals(results, variable)), note


def _draw_shares(
    canvas: Canvas, split: Split, x_label: str, method: Method, *, is_tail: bool
) -> Drawn:
    lines = canvas.agents(split.parts[0])
    sign = -1 if is_tail else 1
    has_band = not split.is_pooled or split.parts[0].sizes["mdp"] >= intervals.FEWEST_UNITS
    for panel, part in zip(canvas.axes, split.parts, strict=True):
        for runs, style in zip(part.values, lines, strict=True):
            x, shares = _steps(sign * (runs if split.is_pooled else runs.T), method)
            x = sign * x
            # Matplotlib spaces markers by distance only on lines that are not steps.
            levels = np.geomspace(shares.value[0], 1, 5) if is_tail else np.linspace(0, 1, 5)
            marked = changed(
                style, markevery=(shares.value.searchsorted(levels[1:-1]) + 1).tolist()
            )
            panel.plot([x[0], *x], [0, *shares.value], drawstyle="steps-post", **marked)
            if has_band:
                bands.shade(panel, x, shares, style, step="post")
        if is_tail:
            panel.set_yscale("log")
            panel.set_ylim(0.5 / part[0].size, 1.3)
    y_label = f"Share of runs at or {'above' if is_tail else 'below'}"
    meaning = bands.confidence_text("Share", method) + bands.gap_text(has_band)
    return canvas.finish(x_label, y_label, meaning, split.runs)


def _steps(values: Array, method: Method) -> tuple[Array, Estimate]:
    """Some of the values `[unit, run]`, densest at the ends, and the share at or below each."""
    ordered = np.sort(values, None)
    ends = np.geomspace(1, len(ordered), _STEPS).astype(int) - 1
    ranks = np.concatenate([ends, -1 - ends, np.linspace(0, len(ordered) - 1, _STEPS).astype(int)])
    x = np.unique(ordered[ranks])
    if values.shape[1] == 1:
        return x, intervals.binomial(ordered.searchsorted(x, "right"), len(ordered), method)
    shares = np.stack([(values <= edge).mean(-1) for edge in x])
    return x, intervals.probability(shares[..., None], method)
