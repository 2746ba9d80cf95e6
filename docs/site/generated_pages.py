"""A Sphinx extension that writes the API pages from each `__all__`, and the list of notebooks."""

import inspect
import json
import shutil
from pathlib import Path

import qlucb_jax as ql

GENERATED = Path(__file__).with_name("generated")
NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
RETURNED_TYPES = ["qlucb_jax.stepwise.Learner"]  # public, though in no `__all__`


def api_page(module):
    title = module.__name__.replace(ql.__name__, "ql")
    blocks = [_heading(title), f".. automodule:: {module.__name__}"]
    for name in sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        if inspect.isclass(value):
            blocks.append(f".. autoclass:: {name}\n   :members:\n   :show-inheritance:")
        elif callable(value):
            blocks.append(f".. autofunction:: {name}")
        elif not inspect.ismodule(value):
            blocks.append(f".. py:data:: {name}\n   :value: {value!r}")
    if module is ql:
        blocks += [f".. autoclass:: {name}()\n   :members:" for name in RETURNED_TYPES]
    return title, blocks


def notebooks_page():
    blocks = [_heading("Notebooks"), "Download a notebook, and open it in Jupyter."]
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        first_cell = "".join(json.loads(path.read_text("utf-8"))["cells"][0]["source"])
        title = first_cell.splitlines()[0].removeprefix("# ")
        blocks.append(f"- :download:`{title} </notebooks/{path.name}>`")
    return "notebooks", blocks


def write_pages(app):
    members = (getattr(ql, name) for name in ql.__all__)
    modules = [ql, *filter(inspect.ismodule, members)]
    shutil.rmtree(GENERATED, ignore_errors=True)
    GENERATED.mkdir()
    for name, blocks in (*map(api_page, modules), notebooks_page()):
        (GENERATED / f"{name}.rst").write_text("\n\n".join(blocks) + "\n", "utf-8")


def _heading(text):
    return f"{text}\n{'=' * len(text)}"


def setup(app):
    app.connect("builder-inited", write_pages)
