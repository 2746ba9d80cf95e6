"""One self-contained HTML page about a set of results."""

from qlucb_jax.report.page import to_html
from qlucb_jax.report.subject import headline

__all__ = ["headline", "to_html"]
