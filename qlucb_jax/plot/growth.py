"""Final regret against a property of the MDPs."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from qlucb_jax.plot import bands
from qlucb_jax.plot.canvas import (
    Canvas,
    Drawn,
    Labels,
    Panels,
    Styles,
    final_label,
    require_finite,
    runs_text,
)
from qlucb_jax.plot.looks import Style, at_every_point, changed
from qlucb_jax.stats.axes import Array, Results
from qlucb_jax.stats.growth import power_law
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.parameters import mdp_property
from qlucb_jax.stats.samples import clusters, finals
from qlucb_jax.stats.unfinished import available

_MOST_JOINED = 20  # values of the property
_MOST_TICKS = 6


def scaling(
    results: Results,
    by: str = "S",
    *,
    variable: str = "regret",
    confidence: float = 0.95,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """Mean final regret against a property of the MDPs, on logarithmic axes.

    Up to 20 values of the property are joined by a line, and MDPs that share a value are pooled.
    With more, each MDP is a point, and the line is the power law that `ql.stats.scaling` fits.
    Values of 0 or less are shown on linear axes, and then no power law is drawn.

    Args:
        results: What `ql.run` returned, or a selection of it.
        by: A numeric coordinate of the MDPs, such as "S", "slip" or "min_gap". It must be finite.
        variable: The measured variable to draw.
        confidence: The level of the band.
        ax: The Axes to draw in. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of the agents and of `by`.
        styles: Matplotlib line properties for each agent, by name.
    """
    results, note = available(results, variable)
    array = require_finite(finals(results, variable))
    method = Method(confidence)
    x = mdp_property(array, by)
    values = np.unique(x)
    if len(values) < 2:
        raise ValueError(f"scaling needs MDPs that differ in {by}, and all have {by}={x[0]}")
    canvas = Canvas([""], ax, labels, styles, note)
    panel = canvas.axes[0]
    lines = [at_every_point(style) for style in canvas.agents(array)]
    means = array.values.mean(-1)
    if len(values) <= _MOST_JOINED:
        meaning = _draw_joined(panel, array, x, lines, method)
    else:
        meaning = _draw_points(panel, means, x, lines)
    if values[0] > 0:
        panel.set_xscale("log")
        panel.set_yscale("log" if (means > 0).all() else "linear")
    runs = f"{len(x):,} MDPs, {runs_text(array.sizes['seed'])}"
    drawn = canvas.finish(canvas.text(by), final_label(array), meaning, runs)
    if len(values) <= _MOST_JOINED and values[0] > 0:
        ticks = _spaced(values)
        panel.set_xticks(ticks, [f"{tick:g}" if tick % 1 == 0 else f"{tick:.3g}" for tick in ticks])
        panel.set_xticks([], minor=True)
    return drawn


def _draw_joined(
    panel: Axes, array: xr.DataArray, x: Array, lines: list[Style], method: Method
) -> str:
    values = np.unique(x)
    groups = [array.isel(mdp=x == value) for value in values]
    samples = [clusters(group, group.sizes["mdp"] > 1) for group in groups]
    found, meaning = bands.estimates("mean", samples, method)
    by_agent = np.stack([np.reshape(estimate, (3, -1)) for estimate in found]).T
    for parts, style in zip(by_agent, lines, strict=True):
        curve = Estimate(*parts)
        panel.plot(values, curve.value, **style)
        bands.shade(panel, values, curve, style)
    return meaning


def _draw_points(panel: Axes, means: Array, x: Array, lines: list[Style]) -> str:
    for y, style in zip(means, lines, strict=True):
        panel.plot(x, y, **changed(style, linestyle="", markersize=3, alpha=0.45))
    if x.min() <= 0 or means.min() <= 0:
        return "Each MDP's mean\nNo power law fits values of 0 or less"
    ends = np.array([x.min(), x.max()], float)
    fits = power_law({"x": x}, means, Method()).value
    for (log_factor, power), style in zip(fits, lines, strict=True):
        fitted = np.exp(log_factor + power * np.log(ends))
        panel.plot(ends, fitted, **changed(style, marker="", label=None))
    return "Each MDP's mean, and the fitted power law"


def _spaced(values: Array) -> list[float]:
    """Those of the ascending values whose labels do not touch on a logarithmic axis."""
    least_ratio = (values[-1] / values[0]) ** (1 / (_MOST_TICKS + 2))
    ticks = [float(values[0])]
    for value in values:
        if value >= ticks[-1] * least_ratio:
            ticks.append(float(value))
    return ticks
