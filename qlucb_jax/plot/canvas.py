"""What all plots share: panels, each agent's look, and the legend."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import AutoLocator, LogFormatterSciNotation

from qlucb_jax.stats.samples import coordinate

MOST_PANELS = 12
# Okabe and Ito's colours, with Tol's wine for their yellow, which is faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255")
_DASHES = ("-", "--", "-.", (0, (3, 1, 1, 1, 1, 1)))

Labels = Mapping[str, str] | None
Styles = Mapping[str, Mapping[str, Any]] | None


class Canvas:
    """One panel for each title: the caller's own axes, or a new figure with room for a legend."""

    def __init__(
        self, titles: Sequence[str | tuple[str, ...]], ax: Any, labels: Labels, styles: Styles
    ) -> None:
        self._labels, self._styles = labels or {}, styles or {}
        self._entries: dict[str, Line2D] = {}
        self._is_own, self._columns = ax is None, min(len(titles), 2 if len(titles) == 4 else 3)
        if len(titles) > MOST_PANELS:
            raise ValueError(f"{len(titles)} panels are too many: select at most {MOST_PANELS}")
        if ax is None:
            rows = math.ceil(len(titles) / self._columns)
            size = (5.2, 3.8) if len(titles) == 1 else (4.0 * self._columns, 3.4 * rows)
            figure = plt.figure(figsize=size, layout="constrained")
            ax = [figure.add_subplot(rows, self._columns, i + 1) for i in range(len(titles))]
        self.axes: list[Axes] = list(np.ravel(ax))
        if len(self.axes) != len(titles):
            raise ValueError(
                f"ax must hold {len(titles)} axes, one a panel: pass that many, or select fewer"
            )
        for panel, title in zip(self.axes, titles, strict=True):
            lines = [title] if isinstance(title, str) else title
            panel.set_title("\n".join(self.text(line, 38) for line in lines), fontsize="medium")

    def text(self, name: Any, width: int = 44) -> str:
        """A name as given in `labels`, where maths is allowed, or else as literal text."""
        return self._labels.get(name) or textwrap.fill(str(name), width).replace("$", r"\$")

    def style(self, name: str, order: int) -> dict[str, Any]:
        """The line style of `name`, which also enters it in the legend."""
        dashes, colour = divmod(int(order), len(_COLOURS))
        style = {"color": _COLOURS[colour], "linestyle": _DASHES[dashes % len(_DASHES)]}
        style |= normalize_kwargs(dict(self._styles.get(name, {})), Line2D)
        self.explain(self.text(name), **style)
        return style

    def explain(self, text: str, **style: Any) -> None:
        self._entries[text] = Line2D([], [], **style)

    def agents(self, array: xr.DataArray) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each agent's position and style. The style follows its place in the original run."""
        names = array["agent"].values.tolist()
        orders = coordinate(array, "order")[:, 0] if "order" in array.coords else range(len(names))
        return (
            (i, self.style(name, order))
            for i, (name, order) in enumerate(zip(names, orders, strict=True))
        )

    def finish(self, x_label: str, y_label: str, meaning: str | None = None) -> Any:
        """Label the axes, add the legend, and return one Axes or an array of them."""
        for panel in self.axes:
            panel.set(xlabel=x_label, ylabel=y_label)
            for axis in (panel.xaxis, panel.yaxis):
                if axis.get_scale() == "log":
                    axis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(0.8, 0.3)))
                elif isinstance(axis.get_major_locator(), AutoLocator):
                    axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
        if self._entries:
            self._add_legend(meaning)
        return self.axes[0] if len(self.axes) == 1 else np.array(self.axes)

    def _add_legend(self, meaning: str | None) -> None:
        panel = self.axes[self._columns - 1 if self._is_own else 0]
        outside: dict[str, Any] = {
            "loc": "upper left",
            "bbox_to_anchor": (1.02, 1),
            "frameon": False,
        }
        legend = panel.legend(
            self._entries.values(),
            self._entries,
            title=meaning and "\n".join(textwrap.fill(line, 36) for line in meaning.splitlines()),
            fontsize="small",
            title_fontsize="small",
            alignment="left",
            **(outside if self._is_own else {}),
        )
        if self._is_own:  # grow the figure, so that the legend neither squeezes nor overflows
            figure: Any = panel.figure
            needed, (width, height) = (
                legend.get_window_extent().size / figure.dpi,
                figure.get_size_inches(),
            )
            rows = math.ceil(len(self.axes) / self._columns)
            figure.set_size_inches(width + needed[0] + 0.2, max(height, rows * (needed[1] + 1)))


def by_mdp(array: xr.DataArray, pool: bool | None) -> tuple[list[str], list[xr.DataArray], bool]:
    """The panels' titles and data, and whether MDPs are pooled: by default, if they are many."""
    count = array.sizes["mdp"]
    if count > MOST_PANELS if pool is None else pool:
        return [f"{count:,} MDPs pooled"], [array], True
    return (
        [str(name) for name in array["mdp"].values],
        [array.isel(mdp=slice(i, i + 1)) for i in range(count)],
        False,
    )


def dotted(style: dict[str, Any]) -> dict[str, Any]:
    return {"marker": "o"} | style


def shade(ax: Axes, x: Any, low: Any, high: Any, style: dict[str, Any], **options: Any) -> bool:
    """Draw a band where both of its ends are known, and say whether that is everywhere."""
    is_known = np.isfinite(low) & np.isfinite(high)
    low, high = np.where(is_known, low, np.nan), np.where(is_known, high, np.nan)
    ax.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0, **options)
    return bool(is_known.all())


def band_text(what: str, confidence: float, is_whole: bool) -> str:
    return f"{what} and {100 * confidence:g}% confidence band" + (
        "" if is_whole else "\nNo band where the data are too few"
    )


def log_scale(ax: Axes, axis: str, values: Any) -> None:
    """Make an axis logarithmic, unless nothing on it is positive."""
    if (np.asarray(values) > 0).any():
        getattr(ax, f"set_{axis}scale")("log")


def final_label(array: xr.DataArray) -> str:
    when = f" at episode {array['episode'].item():,}" if array["episode"] else ""
    return f"{variable_label(array)}{when}"


def variable_label(array: xr.DataArray) -> str:
    return str(array.name or "value").replace("_", " ").replace("$", r"\$").capitalize()
