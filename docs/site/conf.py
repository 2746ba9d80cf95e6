"""Sphinx's settings for the site that `python3 scripts/bootstrap.py docs` builds.

The source folder is the repository itself, so a link means the same here as in plain Markdown.
"""

import shutil
import sys
from pathlib import Path

import qlucb_jax as ql

sys.path.insert(0, str(Path(__file__).parent))

# The sidebar. A new page under docs/ needs its line here.
CONTENTS = {
    "Start": [
        "docs/tutorial",
        "docs/site/generated/notebooks",
    ],
    "Manual": [
        "docs/reference",
        "docs/mdps",
        "docs/agents",
        "docs/extending",
        "docs/learner",
        "docs/debugging",
        "docs/analysis",
        "docs/hardness",
        "docs/sweeps",
        "docs/command",
    ],
    "API reference": ["docs/site/generated/ql*"],
    "Background": [
        "docs/theory",
        "docs/performance",
        "docs/reproductions",
        "docs/design",
        "docs/references",
        "CHANGELOG",
    ],
}

project = "qlucb_jax"
release = ql.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/site/generated/*.rst"]
exclude_patterns = [".*", "build"]  # so that the search for pages skips virtual environments
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generated_pages"]

myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only, since a quoted word is often a Python string
default_role = "code"  # docstrings put code between single backticks, as Markdown does
add_module_names = False
autodoc_typehints = "none"  # the docstrings say in words what each argument takes
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_show_copyright = False
html_show_sourcelink = False
html_copy_source = False
html_show_search_summary = False  # a browser cannot fetch the excerpts from a file on disk
html_theme_options = {"top_of_page_buttons": []}


def _complete_front_page(app, name, source):
    if name != root_doc:
        return
    source[0] = source[0].replace("](notebooks)", "](docs/site/generated/notebooks.rst)")
    for caption, pages in CONTENTS.items():
        lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages, "```"]
        source[0] += "\n\n" + "\n".join(lines)


def _skip_bare_field(app, kind, name, member, skip, options):
    """A NamedTuple gives each field a docstring that says nothing."""
    return skip or str(member.__doc__).startswith("Alias for field number")


def _add_index(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", _complete_front_page)
    app.connect("autodoc-skip-member", _skip_bare_field)
    app.connect("build-finished", _add_index)
