"""Each agent's distribution on an axis of its own, where its shape and outliers can be seen."""

import itertools

import numpy as np
import scipy.interpolate
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qlucb_jax.plot.canvas import (
    Canvas,
    Drawn,
    Labels,
    Panels,
    Styles,
    by_mdp,
    final_label,
    require_finite,
)
from qlucb_jax.plot.distributions import bin_edges
from qlucb_jax.plot.looks import Style
from qlucb_jax.stats.axes import Array, Results
from qlucb_jax.stats.cells import number_text
from qlucb_jax.stats.samples import finals
from qlucb_jax.stats.unfinished import available

_FENCE = 3  # interquartile ranges beyond a quartile: Tukey's "far out"
_MARGIN = 0.4  # the width for distant outliers, as a share of the histogram's
_MOST_TICKED = 100  # runs
_MOST_DOTS = 2000
_MEDIAN: Style = {"color": "black", "linewidth": 1}
_OUTLIER: Style = {"marker": "o", "markersize": 3, "linestyle": "", "markeredgewidth": 0}
_SQUEEZED = "0.92"


def distribution(
    results: Results,
    variable: str = "regret",
    *,
    pool: bool | None = None,
    ax: Panels = None,
    labels: Labels = None,
    styles: Styles = None,
) -> Drawn:
    """A histogram of final regret for each agent and MDP, with the median and the outliers.

    Each panel has its own scale, since agents often differ by far more than their runs do. An
    outlier lies more than three interquartile ranges beyond a quartile, and is drawn as a dot.
    Distant ones are squeezed into a grey margin, so that they do not flatten the histogram.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: The measured variable to draw.
        pool: Draw each agent's runs on all MDPs in one panel. By default, this is done if there are
            more than 12 MDPs.
        ax: Axes to draw in, one for each panel. By default, a new figure is made.
        labels: Text, which may hold maths, in place of the names of agents and MDPs.
        styles: A `color` for each agent, by name.
    """
    results, note = available(results, variable)
    array = require_finite(finals(results, variable))
    split = by_mdp(array, pool)
    agents = array["agent"].values.tolist()
    pairs = list(itertools.product(range(len(split.parts)), range(len(agents))))
    is_one_mdp = array.sizes["mdp"] == 1
    titles = [(agents[a],) if is_one_mdp else (agents[a], split.titles[m]) for m, a in pairs]
    canvas = Canvas(titles, ax, labels, styles, note, flat=True)
    lines = canvas.agents(array)
    canvas.clear_legend()  # the titles name the agents
    canvas.explain("Median", **_MEDIAN)
    for panel, (mdp, agent) in zip(canvas.axes, pairs, strict=True):
        _draw(canvas, panel, np.sort(split.parts[mdp].values[agent], None), lines[agent])
    where = f" on {canvas.text(split.titles[0], 1000)}" if is_one_mdp else ""
    meaning = "Each panel has its own scale"
    return canvas.finish(final_label(array), "Runs", split.runs + where, meaning)


def _draw(canvas: Canvas, panel: Axes, runs: Array, style: Style) -> None:
    if runs[0] == runs[-1]:
        panel.vlines(runs[0], 0, len(runs), color=style["color"], linewidth=3, label=style["label"])
        panel.set_xticks(runs[:1], [number_text(runs[0])])
        panel.set_yticks([0, len(runs)])
        _remark(panel, "No spread")
        return
    lower, median, upper = np.quantile(runs, [0.25, 0.5, 0.75])
    reach = _FENCE * (upper - lower)
    is_usual = (lower - reach <= runs) & (runs <= upper + reach)
    usual = runs[is_usual]
    edges = bin_edges(usual, int(np.clip(2 * len(usual) ** 0.4, 5, 50)))
    counts = np.histogram(usual, edges)[0]
    colour = style["color"]
    panel.stairs(counts, edges, fill=True, color=colour, alpha=0.5, label=style["label"])
    panel.axvline(median, **_MEDIAN)
    top = 1.3 * counts.max()
    if len(runs) <= _MOST_TICKED:
        panel.vlines(usual, 0, 0.15 * top, color=colour, linewidth=0.8)
    if len(outliers := runs[~is_usual]):
        dots = outliers[
            np.linspace(0, len(outliers) - 1, min(len(outliers), _MOST_DOTS), dtype=int)
        ]
        heights = top * np.random.default_rng(0).uniform(0.08, 0.55, len(dots))
        panel.plot(dots, heights, color=colour, **_OUTLIER)
        canvas.explain("Outlier", color="0.3", **_OUTLIER)
        _remark(panel, f"{len(outliers):,} outlier{'s' * (len(outliers) > 1)}")
    panel.set_ylim(0, top)
    panel.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    if _squeeze(panel, edges[0], edges[-1], runs):
        canvas.explain("Squeezed scale", color=_SQUEEZED, linewidth=7)
    else:
        panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.ticklabel_format(axis="x", useOffset=False)


def _remark(panel: Axes, text: str) -> None:
    panel.text(0.99, 0.95, text, transform=panel.transAxes, ha="right", va="top", size="small")


def _squeeze(panel: Axes, low: float, high: float, runs: Array) -> bool:
    """Give runs far outside [low, high] a margin of fixed width, and say whether there are any."""
    width = high - low
    places = {low: 0.0, high: 1.0}
    ticks = [tick for tick in MaxNLocator(3).tick_values(low, high) if low <= tick <= high]
    limits = [min(low, runs[0]) - 0.03 * width, max(high, runs[-1]) + 0.03 * width]
    for side, edge, extreme, place in (
        (0, low, runs[0], -_MARGIN),
        (1, high, runs[-1], 1 + _MARGIN),
    ):
        if not low - width <= extreme <= high + width:
            places[extreme] = place
            ticks.append(extreme)
            limits[side] = extreme + 0.15 * (extreme - edge)
            panel.axvspan(edge, limits[side], color=_SQUEEZED, linewidth=0, zorder=0)
    if len(places) == 2:
        return False
    values, positions = np.transpose(sorted(places.items()))
    forward = scipy.interpolate.make_interp_spline(values, positions, k=1)
    inverse = scipy.interpolate.make_interp_spline(positions, values, k=1)
    panel.set_xscale("function", functions=(forward, inverse))
    panel.set_xticks(
        ticks, [number_text(tick) if tick in places else f"{tick:g}" for tick in ticks]
    )
    panel.set_xlim(*limits)
    return True
