"""Final regret against a hyperparameter."""

from collections.abc import Sequence
from typing import NamedTuple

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
    by_mdp,
    final_label,
    literal,
)
from qlucb_jax.plot.looks import Style, at_every_point
from qlucb_jax.stats.axes import Array, Results, coordinate
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.parameters import (
    BONUS_CONSTANTS,
    families,
    is_numeric,
    is_set,
    swept,
    swept_in_a_family,
)
from qlucb_jax.stats.samples import clusters, finals
from qlucb_jax.stats.unfinished import available


class _Line(NamedTuple):
    parameter: str
    members: list[int]  # positions among the agents


def sensitivity(
    results: Results,
    parameter: str | Sequence[str] | None = None,
    *,
    variable: str = "regret",
    statistic: str = "mean",
    confidence: float = 0.95,
    pool: bool | None = None,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """The statistic that `ql.stats.best` chooses by, over all seeds, against a hyperparameter.

    Agents of one family that differ in nothing else share a line.

    Args:
        results: What `ql.run` returned, or a selection of it.
        parameter: One name, or several that share the axis because families name a setting
            differently. By default, the swept ones of `c1` and `bonus_scale`, or else the first
            that varies.
        variable: The measured variable to draw.
        statistic: "mean", "median", "iqm", a quantile such as "q90", or a CVaR such as "cvar95".
        confidence: The level of the band.
        pool: Draw all MDPs in one panel. By default, this is done if there are more than 12.
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of lines, MDPs and parameters.
        styles: Matplotlib line properties for each line, by its name in the legend.
    """
    results, note = available(results, variable)
    array = finals(results, variable)
    names = _names(array, parameter)
    split = by_mdp(array, pool)
    if split.is_pooled and (own := [name for name in names if "mdp" in array[name].dims]):
        raise ValueError(f"{own[0]} differs between the MDPs: select at most 12, and do not pool")
    lines = _lines(array, names)
    samples = [clusters(part, split.is_pooled) for part in split.parts]
    found, meaning = bands.estimates(statistic, samples, Method(confidence))

    canvas = Canvas(split.titles, ax, labels, styles, note)
    looks = [at_every_point(style) for style in canvas.lines(list(lines), range(len(lines)))]
    draw = _draw_numbers if is_numeric(array[names[0]].values) else _draw_choices
    for panel, part, of_panel in zip(canvas.axes, split.parts, found, strict=True):
        xs = [coordinate(part, line.parameter)[line.members, 0] for line in lines.values()]
        ys = [Estimate(*(p.ravel()[line.members] for p in of_panel)) for line in lines.values()]
        draw(panel, xs, ys, looks)
        # Bad settings are often so bad that a linear axis would hide which good one is best.
        if _spans_a_decade(centres := np.concatenate([y.value for y in ys])):
            panel.set(yscale="log", ylim=(centres.min() / 1.5, centres.max() * 1.5))
    drawn = {line.members[0] for line in lines.values()}
    absent = [family for family, members in families(array).items() if drawn.isdisjoint(members)]
    if absent and parameter is None:
        advice = f"Not drawn: {', '.join(absent)}. Name its setting in parameter="
        canvas.explain(canvas.text(advice, 32), linestyle="")
    x_label = " or ".join(canvas.text(name) for name in names)
    return canvas.finish(x_label, final_label(array), meaning, split.runs)


def sharing_an_axis(array: xr.DataArray) -> list[list[str]]:
    """The swept parameters, a list for each axis. The bonus constants share the first."""
    names = swept_in_a_family(array)
    bonuses = [name for name in BONUS_CONSTANTS if name in names]
    return [bonuses] * bool(bonuses) + [[name] for name in names if name not in bonuses]


def _names(array: xr.DataArray, parameter: str | Sequence[str] | None) -> list[str]:
    if parameter is None:
        between_families = [[name] for name in swept(array, np.arange(len(array)))]
        if not (candidates := sharing_an_axis(array) + between_families):
            raise ValueError("no hyperparameter varies in these results: run a ql.grid of agents")
        return candidates[0]
    names = [parameter] if isinstance(parameter, str) else list(parameter)
    if len({is_numeric(coordinate(array, name)) for name in names}) != 1:
        raise ValueError(f"one axis needs parameters that are all numbers or all text, got {names}")
    return names


def _lines(array: xr.DataArray, names: list[str]) -> dict[str, _Line]:
    """The agents that have one of the parameters, by their family and what else varies in it."""
    lines: dict[str, _Line] = {}
    for family, members in families(array).items():
        varying = swept(array, members)
        own = [name for name in names if is_set(coordinate(array, name)[members, 0]).any()]
        if not own:
            continue
        parameter = next((name for name in own if name in varying), own[0])
        others = {name: coordinate(array, name)[:, 0] for name in varying if name != parameter}
        for agent in members[is_set(coordinate(array, parameter)[members, 0])].tolist():
            shown = [f"{name}={_short(values[agent])}" for name, values in others.items()]
            line = lines.setdefault(", ".join([family, *shown]), _Line(parameter, []))
            line.members.append(agent)
    if not lines:
        raise ValueError(f"none of these agents has {' or '.join(names)}: select some that do")
    return lines


def _draw_numbers(panel: Axes, xs: list[Array], ys: list[Estimate], looks: list[Style]) -> None:
    for x, y, style in zip(xs, ys, looks, strict=True):
        order = np.argsort(x)
        panel.plot(x[order], y.value[order], **style)
        bands.shade(panel, x[order], Estimate(*(part[order] for part in y)), style)
    if _spans_a_decade(np.concatenate(xs)):
        panel.set_xscale("log")


def _draw_choices(panel: Axes, xs: list[Array], ys: list[Estimate], looks: list[Style]) -> None:
    choices = list(dict.fromkeys(np.concatenate(xs).tolist()))
    for x, y, style in zip(xs, ys, looks, strict=True):
        places = np.array([choices.index(choice) for choice in x])
        panel.plot(places, y.value, **style)
        bands.bar(panel, places, y, style)
    panel.set_xticks(range(len(choices)), map(literal, choices))
    panel.set_xlim(-0.5, len(choices) - 0.5)


def _spans_a_decade(values: Array) -> bool:
    return bool(0 < 10 * values.min() <= values.max() < np.inf)


def _short(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
