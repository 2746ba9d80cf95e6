"""Put a report's sections in order, and write them as HTML."""

import base64
from importlib import resources

import jinja2
import xarray as xr

from qlucb_jax import plot, stats
from qlucb_jax.report import findings, set_up, variables
from qlucb_jax.report.blocks import Section, png
from qlucb_jax.report.subject import subject_of
from qlucb_jax.stats import unfinished
from qlucb_jax.stats.axes import AXES

__all__ = ["png", "to_html"]

_MOST_ROWS = 60  # shown on the page; the downloads are whole
_FIGURE_WIDTH = 6.2  # inches: two figures fit across a wide window, and one across a narrow one


def to_html(results: xr.Dataset, title: str = "Results") -> str:
    """A page that opens with the result, covers every variable, and ends with the set-up.

    It needs no other file, and each table links to its CSV and LaTeX.

    Args:
        results: What `ql.run` or `ql.load` returned, or a selection. It may be unfinished.
        title: The page's heading, as plain text.
    """
    if not isinstance(results, xr.Dataset):
        raise ValueError(f"results must be the Dataset that ql.run returns, got {results!r:.60}")
    results = results.expand_dims([axis for axis in AXES if axis not in results.dims])
    notice = ""
    if unfinished.is_unfinished(results):
        has_begun = unfinished.episodes_reached(results).any()
        shown = stats.so_far(results) if has_begun else None
        notice = set_up.notice(results, shown)
        sections = [] if shown is None else _analyses(shown)
        sections.insert(1, set_up.progress(results, shown))
    else:
        sections = _analyses(results)
    sections.append(set_up.section(results))
    return _template().render(title=title, notice=notice, sections=sections, most_rows=_MOST_ROWS)


def _analyses(results: xr.Dataset) -> list[Section]:
    subject = subject_of(results)
    with plot.paper(_FIGURE_WIDTH, font_size=10):
        sections = findings.sections(subject, subject.variable) if subject.variable else []
        sections += variables.sections(subject)
    return [section for section in sections if section.blocks]


def _template() -> jinja2.Template:
    page = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page.filters |= {
        "base64": _base64,
        "readable": stats.readable,
        "csv": stats.to_csv,
        "latex": stats.to_latex,
    }
    return page.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))


def _base64(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
