"""Figures of a given width, for a paper's column or a web page."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import matplotlib as mpl

from qlucb_jax._checks import within

fixed_width: ContextVar[float | None] = ContextVar("fixed_width", default=None)


@contextlib.contextmanager
def paper(width: float = 3.25, *, font_size: float = 8) -> Iterator[None]:
    """A context in which figures fit a paper's column. Draw and save them inside it.

    Figures are exactly `width` wide, with the legend below the curves. PDF and PostScript files
    embed TrueType fonts, since many publishers refuse Matplotlib's usual Type 3 fonts. Matplotlib's
    settings are put back at the end.

    Args:
        width: The figure's width in inches. A column of a two-column paper is about 3.25.
        font_size: The size of the axes' labels in points. Ticks and legends are a little smaller.
    """
    within("width", width, 1)
    within("font_size", font_size, 1)
    settings = {
        "figure.figsize": (width, 0.9 * width),
        "figure.constrained_layout.use": True,
        "font.size": font_size,
        "axes.labelsize": font_size,
        "axes.linewidth": font_size / 13,
        "legend.fontsize": font_size - 1,
        "xtick.labelsize": font_size - 1,
        "ytick.labelsize": font_size - 1,
        "lines.linewidth": font_size / 7,
        "lines.markersize": font_size / 2.3,
        "pdf.fonttype": 42,
        "pdf.use14corefonts": False,
        "ps.fonttype": 42,
        "savefig.bbox": "standard",  # cropping would change the width
        "savefig.dpi": 300,
    }
    token = fixed_width.set(width)
    try:
        with mpl.rc_context(settings):  # type: ignore[arg-type]
            yield
    finally:
        fixed_width.reset(token)
