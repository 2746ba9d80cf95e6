"""Regret against the episode."""

from typing import Any

import numpy as np

from qlucb_jax import stats
from qlucb_jax._checks import one_of
from qlucb_jax.plot.canvas import (
    Canvas,
    Labels,
    Styles,
    band_text,
    by_mdp,
    dotted,
    log_scale,
    shade,
    variable_label,
)
from qlucb_jax.stats import intervals
from qlucb_jax.stats.samples import Results, clusters, curves


def regret(
    results: Results,
    variable: str = "regret",
    *,
    band: str = "quantile",
    level: float | None = None,
    log: bool | str = False,
    bounds: bool = False,
    pool: bool | None = None,
    ax: Any = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Any:
    """Curves with a band, in one panel for each MDP.

    Args:
        band: "quantile" draws the median and the middle `level` of runs (80%). "mean" draws the
            mean and its confidence band at `level` (95%).
        log: Logarithmic axes: True, "x" or "y".
        bounds: Add the theorem's bound for each agent that it covers.
        pool: One panel over all MDPs. By default, when there are more than 12.
        ax: Axes to draw in, one a panel.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Matplotlib line properties for each agent, by name.
    """
    one_of("band", band, ("quantile", "mean"))
    one_of("log", log, (False, True, "x", "y"))
    method = intervals.Method((0.8 if band == "quantile" else 0.95) if level is None else level)
    array, levels = curves(results, variable), [0.5, method.tail, 1 - method.tail]
    titles, parts, pooled = by_mdp(array, pool)
    if bounds and (pooled or array.name != "regret"):
        raise ValueError("bounds are for the regret on one MDP: select MDPs, or leave bounds out")
    canvas, episodes, is_whole = Canvas(titles, ax, labels, styles), array["episode"].values, True
    for panel, part in zip(canvas.axes, parts, strict=True):
        limits = stats.bound(part).values[:, 0] if bounds else np.full((len(part), 1), np.nan)
        for agent, style in canvas.agents(part):
            values = clusters(part[agent], pooled)
            if band == "mean":
                centre, low, high = (x.ravel() for x in intervals.mean(values, method))
            else:
                centre, low, high = intervals.sample_quantiles(values, levels).reshape(-1, 3).T
            panel.plot(episodes, centre, **(dotted(style) if len(episodes) == 1 else style))
            is_whole &= shade(panel, episodes, low, high, style)
            if np.isfinite(limits[agent]).any():
                panel.plot(episodes, limits[agent], color=style["color"], linestyle=":")
        if log in (True, "x"):
            panel.set_xscale("log")
        if log in (True, "y"):
            log_scale(panel, "y", panel.dataLim.ymax)
    if bounds:
        covered = bool(np.isfinite(stats.bound(array)).any())
        canvas.explain(
            "Proved bound" if covered else "No bound covers these agents",
            color="0.3",
            linestyle=":" if covered else "",
        )
    runs = parts[0].sizes["seed"] * parts[0].sizes["mdp"]
    meaning = f"Median and {100 * levels[1]:g}–{100 * levels[2]:g}% quantile band"
    meaning = band_text("Mean", method.confidence, is_whole) if band == "mean" else meaning
    return canvas.finish(
        "Episode", variable_label(array), f"{meaning}\n{runs:,} run{'s' * (runs > 1)}"
    )
