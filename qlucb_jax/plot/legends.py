"""Where a legend goes, so that it covers no curve."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import ScaledTranslation

from qlucb_jax.plot.layout import fixed_width

Entries = Mapping[str, Line2D]
_POINTS = 72  # in an inch
_LETTER_WIDTH = 0.58  # on average, as a share of the font's size
_LONGEST_COLUMN = 24  # entries


def inside(panel: Axes, entries: Entries, title: str) -> None:
    _legend(panel, entries, title, 36)


def beside(figure: Figure, panel: Axes, entries: Entries, title: str, rows: int) -> None:
    """To the right of `panel`. The figure grows, so that the legend squeezes nothing."""
    legend = _legend(
        panel,
        entries,
        title,
        36,
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        frameon=False,
        ncols=len(entries) // (_LONGEST_COLUMN + 1) + 1,
    )
    needed = legend.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
    width, height = figure.get_size_inches()
    figure.set_size_inches(width + needed.width + 0.2, max(height, rows * (needed.height + 1)))


def below_figure(figure: Figure, panel: Axes, entries: Entries, title: str) -> None:
    """In a strip that is added under all the panels."""
    width, height = figure.get_size_inches()
    legend = _widest_that_fits(
        panel,
        entries,
        title,
        width - 0.05,
        loc="lower center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=figure.transFigure,
    )
    legend.set_in_layout(False)
    strip = legend.get_window_extent().height / figure.dpi + 0.03
    figure.set_size_inches(width, height + strip)
    share = strip / (height + strip)
    figure.set_layout_engine(ConstrainedLayoutEngine(rect=(0, share, 1, 1 - share)))
    # A notebook crops a figure to what takes part in the layout, so this holds the strip open.
    figure.add_artist(Rectangle((0, 0), 1, share, fill=False, linewidth=0))


def below_panel(panel: Axes, entries: Entries, title: str) -> None:
    """Under the label of the caller's own axes."""
    drop = ScaledTranslation(
        0, -3.6 * mpl.rcParams["font.size"] / _POINTS, panel.figure.dpi_scale_trans
    )
    _widest_that_fits(
        panel,
        entries,
        title,
        panel.get_window_extent().width / panel.figure.dpi,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=panel.transAxes + drop,
    )


def letters_in(inches: float, font_size: float) -> int:
    return max(int(inches * _POINTS / (_LETTER_WIDTH * font_size)), 10)


def _widest_that_fits(
    panel: Axes, entries: Entries, title: str, inches: float, **place: Any
) -> Legend:
    letters = letters_in(inches, mpl.rcParams["font.size"] - 1)
    count = max(len(entries), 1)
    balanced = {math.ceil(count / rows) for rows in range(math.ceil(count / 4), count + 1)}
    for columns in sorted(balanced, reverse=True):
        legend = _legend(
            panel,
            entries,
            title,
            letters,
            ncols=columns,
            frameon=False,
            borderaxespad=0,
            columnspacing=1.2,
            labelspacing=0.3,
            **place,
        )
        if legend.get_window_extent().width / panel.figure.dpi <= inches:
            break
    return legend


def _legend(panel: Axes, entries: Entries, title: str, letters: int, **options: Any) -> Legend:
    size = "small" if fixed_width.get() is None else mpl.rcParams["legend.fontsize"]
    return panel.legend(
        entries.values(),
        entries,
        title="\n".join(textwrap.fill(line, letters) for line in title.splitlines()),
        fontsize=size,
        title_fontsize=size,
        alignment="left",
        handlelength=3,  # enough to show the dashes on both sides of a marker
        **options,
    )
