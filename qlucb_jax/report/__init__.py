"""One self-contained HTML page about a set of results."""

from qlucb_jax.report.page import headline, to_html

__all__ = ["headline", "to_html"]
