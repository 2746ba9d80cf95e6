"""What all plots share: the panels, their text, and the entries of the legend."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import AutoLocator, LogFormatterSciNotation
from numpy.typing import ArrayLike, NDArray

from qlucb_jax.plot import legends
from qlucb_jax.plot.layout import fixed_width
from qlucb_jax.plot.looks import Style, looks
from qlucb_jax.stats.axes import coordinate
from qlucb_jax.stats.export import CONTROL_CHARACTERS

MOST_PANELS = 12
_NARROWEST_PANEL = 2.2  # inches

Labels = Mapping[str, str] | None
Styles = Mapping[str, Mapping[str, Any]] | None
Panels = Axes | Sequence[Axes] | NDArray[np.object_] | None
Drawn = Any  # one Axes or an array of them. As with `plt.subplots`, only the caller knows which.


class Canvas:
    """One panel for each title: the caller's own axes, or a new figure with room for a legend.

    `note` ends the legend's title. `flat` panels are low, so that four times as many fit.
    """

    def __init__(
        self,
        titles: Sequence[str | tuple[str, ...]],
        ax: Panels,
        labels: Labels,
        styles: Styles,
        note: str,
        *,
        flat: bool = False,
    ) -> None:
        most = 4 * MOST_PANELS if flat else MOST_PANELS
        if len(titles) > most:
            raise ValueError(f"{len(titles)} panels are too many: select at most {most}")
        self._labels = labels or {}
        self._styles = styles or {}
        self._note = note
        self._is_flat = flat
        self._entries: dict[str, Line2D] = {}
        self._width = fixed_width.get()
        self._columns = _column_count(len(titles), self._width)
        self._rows = math.ceil(len(titles) / self._columns)
        self._figure: Figure | None = None
        if ax is None:
            self._figure = plt.figure(figsize=self._size(), layout="constrained")
            places = range(1, len(titles) + 1)
            ax = [self._figure.add_subplot(self._rows, self._columns, i) for i in places]
        self.axes: list[Axes] = list(np.array(ax, object).ravel())
        if len(self.axes) != len(titles):
            raise ValueError(
                f"ax must hold {len(titles)} axes, one a panel: pass that many, or select fewer"
            )
        letters = 38
        if self._width:
            letters = legends.letters_in(
                self._width / self._columns - 0.4, mpl.rcParams["font.size"]
            )
        for panel, title in zip(self.axes, titles, strict=True):
            lines = [title] if isinstance(title, str) else title
            text = "\n".join(self.text(line, letters) for line in lines)
            panel.set_title(text, fontsize="medium")

    def text(self, name: object, width: int = 44) -> str:
        """A name as given in `labels`, where maths is allowed, or else as literal text."""
        return self._labels.get(str(name)) or textwrap.fill(literal(name), width)

    def lines(self, names: Sequence[str], orders: Sequence[int]) -> list[Style]:
        """The style and label of each line, which also enters it in the legend."""
        styles = []
        for name, look in zip(names, looks(orders), strict=True):
            style = look | {"label": self.text(name)}
            style |= normalize_kwargs(dict(self._styles.get(name, {})), Line2D)
            label = style.pop("label")
            self.explain(label, **style)
            # `ax.legend()` passes over a label that begins with "_", so a blank of no width leads.
            styles.append(style | {"label": "\u200b" * label.startswith("_") + label})
        return styles

    def agents(self, array: xr.DataArray) -> list[Style]:
        """Each agent's style, which follows its place in the original run."""
        names = array["agent"].values.tolist()
        orders = coordinate(array, "order")[:, 0] if "order" in array.coords else range(len(names))
        return self.lines(names, [int(order) for order in orders])

    def explain(self, text: str, **style: Any) -> None:
        self._entries[text] = Line2D([], [], **style)

    def clear_legend(self) -> None:
        self._entries.clear()

    def finish(self, x_label: str, y_label: str, *meaning: str) -> Drawn:
        """Label the axes, and add the legend with the lines of `meaning` as its title."""
        for panel in self.axes:
            panel.set(xlabel=x_label, ylabel=y_label)
            for axis in (panel.xaxis, panel.yaxis):
                if axis.get_scale() == "log":
                    # Labels between the powers of ten need room: stacked, or over a short range.
                    low, high = axis.get_view_interval()
                    decades = 1.5 if axis is panel.yaxis or high < 12 * low else 0.8
                    axis.set_minor_formatter(
                        LogFormatterSciNotation(minor_thresholds=(decades, 0.3))
                    )
                elif isinstance(axis.get_major_locator(), AutoLocator):
                    axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
        title = "\n".join(line for line in (*meaning, self._note) if line)
        if self._entries or title:
            self._add_legend(title)
        return self.axes[0] if len(self.axes) == 1 else np.array(self.axes)

    def _size(self) -> tuple[float, float]:
        is_alone = self._columns == 1
        if self._width is None:
            width = 5.2 if is_alone else 4.0 * self._columns
            height = 3.8 if is_alone else 3.4
        else:
            width = self._width
            height = min(0.7 * width, 3.6) if is_alone else 0.85 * width / self._columns
        if self._is_flat:
            height = 0.18 * mpl.rcParams["font.size"]
        return width, self._rows * height

    def _add_legend(self, title: str) -> None:
        if self._figure is None:
            place = legends.below_panel if self._width else legends.inside
            place(self.axes[0], self._entries, title)
        elif self._width or not self._entries or self._is_flat:
            legends.below_figure(self._figure, self.axes[0], self._entries, title)
        else:
            corner = self.axes[self._columns - 1]
            legends.beside(self._figure, corner, self._entries, title, self._rows)


class Split(NamedTuple):
    """A variable's data, divided among panels."""

    titles: list[str]
    parts: list[xr.DataArray]
    is_pooled: bool

    @property
    def runs(self) -> str:
        return runs_text(self.parts[0].sizes["seed"] * self.parts[0].sizes["mdp"])


def by_mdp(array: xr.DataArray, pool: bool | None) -> Split:
    """A panel for each MDP, or one for all: by default, if they are many."""
    count = array.sizes["mdp"]
    if count > MOST_PANELS if pool is None else pool:
        return Split([f"{count:,} MDP{'s' * (count > 1)} pooled"], [array], is_pooled=True)
    parts = [array.isel(mdp=slice(i, i + 1)) for i in range(count)]
    return Split([str(name) for name in array["mdp"].values], parts, is_pooled=False)


def runs_text(count: int) -> str:
    return f"{count:,} run{'s' * (count > 1)} each"


def log_scale(ax: Axes, axis: str, values: ArrayLike) -> None:
    """Make an axis logarithmic, unless nothing on it is positive."""
    if (np.asarray(values) > 0).any():
        getattr(ax, f"set_{axis}scale")("log")


def require_finite(array: xr.DataArray) -> xr.DataArray:
    if not np.isfinite(array.values).all():
        raise ValueError(f"{array.name} is infinite for some runs: clip it to draw it")
    return array


def final_label(array: xr.DataArray) -> str:
    when = f" at episode {array['episode'].item():,}" if array["episode"] else ""
    return f"{variable_label(array)}{when}"


def variable_label(array: xr.DataArray) -> str:
    return literal(array.name or "value").replace("_", " ").capitalize()


def literal(name: object) -> str:
    """Text that Matplotlib draws as it is."""
    return CONTROL_CHARACTERS.sub(" ", str(name)).replace("$", r"\$")


def _column_count(panels: int, width: float | None) -> int:
    most = 3 if width is None else min(max(int(width / _NARROWEST_PANEL), 1), 3)
    return min(panels, most, 2 if panels == 4 else 3)
