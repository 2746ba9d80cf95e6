"""An agent's tables as maps. They need the measure "tables"."""

import itertools

import numpy as np
import xarray as xr
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator

from qlucb_jax._checks import whole
from qlucb_jax.plot.canvas import Canvas, Drawn, Labels, Panels, Styles
from qlucb_jax.stats.axes import restore_axes
from qlucb_jax.stats.unfinished import available


def visits(
    results: xr.Dataset,
    *,
    grid: tuple[int, int] | None = None,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """The mean visits to each state at each step, in a panel for each agent and MDP.

    Args:
        results: Results that were run with the measure "tables".
        grid: Rows and columns, to lay the states out as a grid world. The steps then add up.
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Properties of Matplotlib's `imshow` for each agent, by name.
    """
    counts, note = _table(results, "visits")
    counts = counts.clip(min=0).sum("action").where(counts.max("action") >= 0)
    if grid:
        counts = counts.sum("step", min_count=1)
    return _draw(counts, "Mean visits", note, grid, ax, labels, styles)


def values(
    results: xr.Dataset,
    *,
    grid: tuple[int, int] | None = None,
    step: int = 0,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """The agent's mean V, drawn as `visits` is.

    Args:
        results: Results that were run with the measure "tables".
        grid: Rows and columns, to lay the states out as a grid world.
        step: The step whose V is drawn, if `grid` is given.
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: Properties of Matplotlib's `imshow` for each agent, by name.
    """
    v, note = _table(results, "v")
    if grid:
        v = v.isel(step=whole("step", step, 0, v.sizes["step"] - 1))
    return _draw(v, f"Mean V at step {step}" if grid else "Mean V", note, grid, ax, labels, styles)


def _table(results: xr.Dataset, name: str) -> tuple[xr.DataArray, str]:
    if name not in getattr(results, "data_vars", ()):
        raise ValueError('these results lack the tables: run with measure="tables"')
    shown, note = available(results, name)
    axes = ("agent", "mdp", "seed", "step", "state", *["action"] * (name == "visits"))
    return restore_axes(shown[name], axes).transpose(*axes).mean("seed", skipna=False), note


def _draw(
    table: xr.DataArray,
    name: str,
    note: str,
    grid: tuple[int, int] | None,
    ax: Panels,
    labels: Labels,
    styles: Styles,
) -> Drawn:
    pairs = list(itertools.product(table["mdp"].values.tolist(), table["agent"].values.tolist()))
    if grid and np.prod(grid) != table.sizes["state"]:
        raise ValueError(f"grid={grid} does not hold the {table.sizes['state']} states")
    canvas = Canvas([(agent, mdp) for mdp, agent in pairs], ax, labels, None, note)
    for panel, (mdp, agent) in zip(canvas.axes, pairs, strict=True):
        shared = table.sel(mdp=mdp).dropna("state", how="all")
        own = shared.sel(agent=agent)
        image = own.values.reshape(grid) if grid else own.dropna("step", how="all").values.T
        # Agents share a scale. Visits pile up in a few states, so theirs is stretched near 0.
        norm = PowerNorm(
            0.5 if name == "Mean visits" else 1, float(shared.min()), float(shared.max())
        )
        options = {
            "cmap": "viridis",
            "norm": norm,
            "aspect": "auto",
            "origin": "upper" if grid else "lower",
        }
        drawn = panel.imshow(image, **options | dict((styles or {}).get(agent, {})))  # type: ignore[arg-type]
        panel.figure.colorbar(drawn, ax=panel, label=name, ticks=MaxNLocator(4))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return canvas.finish(*(("Column", "Row") if grid else ("Step", "State")))
