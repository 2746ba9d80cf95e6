"""Final regret against a hyperparameter, a size, or the steps of the proof."""

from typing import Any

import numpy as np
import xarray as xr

from qlucb_jax.plot.canvas import (
    Canvas,
    Labels,
    Styles,
    band_text,
    by_mdp,
    dotted,
    final_label,
    log_scale,
    shade,
)
from qlucb_jax.stats import intervals
from qlucb_jax.stats.guarantees import CHAIN, proof_bounds
from qlucb_jax.stats.samples import Results, clusters, coordinate, families, finals, hyperparameters


def sensitivity(
    results: Results,
    parameter: str | None = None,
    *,
    variable: str = "regret",
    pool: bool | None = None,
    ax: Any = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Any:
    """Final regret against `parameter`, by default the first that varies.

    Agents that differ in nothing else share a line.
    """
    array = finals(results, variable)
    varying = [
        name for name in hyperparameters(array) if _distinct(coordinate(array, name)[:, 0]) > 1
    ]
    if parameter is None and not varying:
        raise ValueError("no hyperparameter varies in these results: run a ql.grid of agents")
    parameter = parameter or varying[0]
    if coordinate(array, parameter).dtype.kind not in "fi":
        raise ValueError(f"parameter {parameter!r} is not a number: use ql.plot.regret for it")
    titles, parts, pooled = by_mdp(array, pool)
    if pooled and "mdp" in array[parameter].dims:
        raise ValueError(
            f"{parameter} differs between the MDPs: select at most 12, and do not pool"
        )
    canvas = Canvas(titles, ax, labels, styles)
    for panel, part in zip(canvas.axes, parts, strict=True):
        x = coordinate(part, parameter)[:, 0]
        levels = intervals.sample_quantiles(clusters(part, pooled), [0.5, 0.1, 0.9]).reshape(-1, 3)
        for number, (name, members) in enumerate(_lines(part, parameter).items()):
            members, style = sorted(members, key=x.__getitem__), canvas.style(name, number)
            panel.plot(x[members], levels[members, 0], **dotted(style))
            shade(panel, x[members], levels[members, 1], levels[members, 2], style)
        if np.nanmin(x) > 0 and np.nanmax(x) >= 10 * np.nanmin(x):
            panel.set_xscale("log")
    return canvas.finish(
        canvas.text(parameter), final_label(array), "Median and 10–90% quantile band"
    )


def scaling(
    results: Results,
    by: str = "S",
    *,
    variable: str = "regret",
    confidence: float = 0.95,
    ax: Any = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Any:
    """Mean final regret against "S", "A" or "H", on logarithmic axes. Equal sizes are pooled."""
    array, method = finals(results, variable), intervals.Method(confidence)
    size = coordinate(array, by)[0]
    x = np.unique(size)
    if len(x) < 2:
        raise ValueError(f"scaling needs MDPs that differ in {by}, and all have {by}={x[0]}")
    canvas, is_whole = Canvas([""], ax, labels, styles), True
    panel, groups = canvas.axes[0], [array.isel(mdp=size == value) for value in x]
    found = np.array(
        [
            np.reshape(intervals.mean(clusters(g, g.sizes["mdp"] > 1), method), (3, -1))
            for g in groups
        ]
    )
    for agent, style in canvas.agents(array):
        panel.plot(x, found[:, 0, agent], **dotted(style))
        is_whole &= shade(panel, x, found[:, 1, agent], found[:, 2, agent], style)
    panel.set_xscale("log")
    log_scale(panel, "y", found[:, 0])
    drawn = canvas.finish(
        canvas.text(by), final_label(array), band_text("Mean", confidence, is_whole)
    )
    ticks = x[:: len(x) // 8 + 1]
    panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panel.set_xticks([], minor=True)
    return drawn


def proof(
    results: xr.Dataset, *, ax: Any = None, labels: Labels = None, styles: Styles = None
) -> Any:
    """The bound on regret after each step of the proof: a long stride is a loose step."""
    bounds = proof_bounds(results).to_numpy()
    array = finals(results, "chain_regret")
    bounds = bounds.reshape(*array.shape[:2], -1)
    canvas = Canvas(by_mdp(array, False)[0], ax, labels, styles)
    for mdp, panel in enumerate(canvas.axes):
        for agent, style in canvas.agents(array):
            shown = np.where(bounds[agent, mdp] > 0, bounds[agent, mdp], np.nan)
            panel.plot(shown, np.arange(len(CHAIN)), **dotted(style))
        panel.set_yticks(range(len(CHAIN)), list(CHAIN.values()))
        panel.set(xscale="log", ylim=(len(CHAIN) - 0.5, -0.5))
    meaning = "Median over runs" + (
        ""
        if (bounds > 0).all()
        else "\nLeft out: values of 0 or less, and the theorem where it does not apply"
    )
    return canvas.finish(
        f"Bound on regret at episode {array['episode'].item():,}", "Step of the proof", meaning
    )


def _lines(array: xr.DataArray, parameter: str) -> dict[str, list[int]]:
    """The agents that have `parameter`, grouped by their family and what else varies in it."""
    family_of, lines = families(array), dict[str, list[int]]()
    others = {
        str(name): coordinate(array, str(name))[:, 0]
        for name, values in array.coords.items()
        if "agent" in values.dims
        and name not in (parameter, "agent", "agent_id", "order", "guarantee")
    }
    for agent in np.flatnonzero(np.isfinite(coordinate(array, parameter)[:, 0])).tolist():
        relatives = family_of == family_of[agent]
        shown = [
            f"{name}={values[agent]}"
            for name, values in others.items()
            if _distinct(values[relatives]) > 1
        ]
        lines.setdefault(", ".join([family_of[agent], *shown]), []).append(agent)
    return lines


def _distinct(values: Any) -> int:
    return len({value for value in values.tolist() if value == value})
