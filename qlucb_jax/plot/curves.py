"""Regret against the episode."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from qlucb_jax import stats
from qlucb_jax._checks import one_of
from qlucb_jax.plot import bands
from qlucb_jax.plot.canvas import (
    Canvas,
    Drawn,
    Labels,
    Panels,
    Styles,
    by_mdp,
    log_scale,
    variable_label,
)
from qlucb_jax.plot.looks import Style, at_every_point
from qlucb_jax.stats import intervals
from qlucb_jax.stats.axes import Array, Results, coordinate
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.samples import clusters, curves
from qlucb_jax.stats.unfinished import available

_GAP_DASHES = (0, (6, 2, 1, 2))
_DIVISORS: dict[str | None, tuple[str, Callable[[Array], Array]]] = {
    None: ("", np.ones_like),
    "log": (" / ln(K + 1)", np.log1p),
    "sqrt": (r" / $\sqrt{\mathrm{K}}$", np.sqrt),
    "linear": (" / K", np.asarray),
}


def regret(
    results: Results,
    variable: str = "regret",
    *,
    band: str = "quantile",
    level: float | None = None,
    log: bool | str = False,
    divide_by: str | None = None,
    bounds: bool = False,
    pool: bool | None = None,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """Curves with a band, in one panel for each MDP.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: The measured variable to draw.
        band: "quantile" draws the median and the middle `level` of the runs. "mean" draws the mean
            and its confidence band or, with under 20 seeds, its standard error.
        level: By default 0.8 for "quantile", and 0.95 for "mean".
        log: Logarithmic axes: True, "x" or "y".
        divide_by: "log", "sqrt" or "linear" divides by ln(K + 1), √K or K at each episode K. A
            curve that grows at that rate becomes flat.
        bounds: Add the theorem's bound for each agent that it covers. If "hardness" was
            measured, add the gap-dependent bound on the mean as well.
        pool: Draw all MDPs in one panel. By default, this is done if there are more than 12.
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Matplotlib line properties for each agent, by name.
    """
    one_of("band", band, ("quantile", "mean"))
    one_of("log", log, (False, True, "x", "y"))
    one_of("divide_by", divide_by, _DIVISORS)
    results, note = available(results, variable)
    array = curves(results, variable)
    split = by_mdp(array, pool)
    if bounds and (split.is_pooled or array.name != "regret"):
        raise ValueError("bounds are for the regret on one MDP: select MDPs, or leave bounds out")
    episodes = array["episode"].values
    divisor_text, divisor_at = _DIVISORS[divide_by]
    divisor = divisor_at(episodes)
    samples = [clusters(part, split.is_pooled) for part in split.parts]
    found, meaning = _centres_and_bands(samples, band, level)

    canvas = Canvas(split.titles, ax, labels, styles, note)
    lines = canvas.agents(array)
    for panel, of_panel in zip(canvas.axes, found, strict=True):
        for agent, style in enumerate(lines):
            curve = Estimate(*(part[agent].ravel() / divisor for part in of_panel))
            style = at_every_point(style) if len(episodes) == 1 else style
            panel.plot(episodes, curve.value, **style)
            bands.shade(panel, episodes, curve, style)
    if bounds:
        _draw_bounds(canvas, stats.bound(array) / divisor, lines)
        if "gap_bound" in array.coords:
            _draw_gap_bounds(canvas, coordinate(array, "gap_bound"), episodes, divisor, lines)
    for panel in canvas.axes:
        if log in (True, "x"):
            panel.set_xscale("log")
        if log in (True, "y"):
            log_scale(panel, "y", panel.dataLim.ymax)
    x_label = "Episode K" if divide_by else "Episode"
    return canvas.finish(x_label, variable_label(array) + divisor_text, meaning, split.runs)


def _centres_and_bands(
    samples: list[Array], band: str, level: float | None
) -> tuple[list[Estimate], str]:
    if band == "mean":
        return bands.estimates("mean", samples, Method(0.95 if level is None else level))
    tail = Method(0.8 if level is None else level).tail
    quantiles = (intervals.sample_quantiles(values, [0.5, tail, 1 - tail]) for values in samples)
    found = [Estimate(*np.moveaxis(levels, -1, 0)) for levels in quantiles]
    return found, f"Median and {100 * tail:g}–{100 * (1 - tail):g}% quantile band"


def _draw_bounds(canvas: Canvas, limits: xr.DataArray, lines: list[Style]) -> None:
    """Dotted lines in the agents' colours, and in the legend why any is missing."""
    is_covered = np.isfinite(limits.values).any(-1)
    for agent, mdp in np.argwhere(is_covered):
        canvas.axes[mdp].plot(
            limits["episode"].values,
            limits.values[agent, mdp],
            color=lines[agent]["color"],
            linestyle=":",
            label=f"{lines[agent]['label']}: proved bound",
        )
    if is_covered.any():
        canvas.explain("Proved bound", color="0.3", linestyle=":")
    for reason in np.unique(limits["note"].values[~is_covered]):
        lead = "No bound for some" if is_covered.any() else "No bound"
        canvas.explain(canvas.text(f"{lead}: {reason}", 32), linestyle="")


def _draw_gap_bounds(
    canvas: Canvas, limits: Array, episodes: Array, divisor: Array, lines: list[Style]
) -> None:
    """Regret only grows, so the bound `[agent, mdp]` on a whole run holds at each episode."""
    for agent, mdp in np.argwhere(np.isfinite(limits)):
        canvas.axes[mdp].plot(
            episodes,
            limits[agent, mdp] / divisor,
            color=lines[agent]["color"],
            linestyle=_GAP_DASHES,
            linewidth=1,
            label=f"{lines[agent]['label']}: gap bound",
        )
    if np.isfinite(limits).any():
        canvas.explain("Gap bound on the mean", color="0.3", linestyle=_GAP_DASHES, linewidth=1)
