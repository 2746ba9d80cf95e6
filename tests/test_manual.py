"""The manual's examples run, and every public function documents its arguments."""

import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import qlucb_jax as ql

ROOT = Path(__file__).parents[1]
# A block that cannot run here follows a line such as <!-- not run: it needs SLURM -->.
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n+)?```python\n((?s:.*?))^```", re.MULTILINE)
PAGES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.lowest] * (page.name == "learner.md"))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


def learns_frozen_lake(names):
    lake = ql.mdps.from_gymnasium(names["env"], horizon=names["horizon"])
    policy = np.pad(names["state"].policy, ((0, 0), (0, 1)))  # the importer adds an end state
    assert ql.evaluate(lake, policy)[0, 0] > 0.8 * ql.solve(lake).value


def has_sublinear_regret(names):
    regret = names["results"].regret
    assert regret.sel(episode=5000).mean() < 2.5 * regret.sel(episode=1000).mean()


CLAIMS = {"learner.md": learns_frozen_lake, "extending.md": has_sublinear_regret}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    names = {"__name__": __name__}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(2))  # a traceback names the page's line
        code = compile(padding + block[2], str(page), "exec")
        if not block[1]:
            exec(code, names)
    plt.close("all")
    if page.name in CLAIMS:
        CLAIMS[page.name](names)


def undocumented(function):
    """Its arguments that have no entry under `Args:`."""
    block = re.search(r"^Args:\n((?: .*\n|\n)*)", f"{inspect.getdoc(function)}\n", re.MULTILINE)
    entries = re.findall(r"^ {4}\**(\w+): *\S", block[1] if block else "", re.MULTILINE)
    return [name for name in inspect.signature(function).parameters if name not in entries]


@pytest.mark.parametrize(
    "name", ["", *(name for name in ql.__all__ if inspect.ismodule(getattr(ql, name)))]
)
def test_every_public_function_documents_its_arguments(name):
    module = getattr(ql, name) if name else ql
    members = {each: getattr(module, each) for each in module.__all__}
    lacking = {
        each: undocumented(value)
        for each, value in members.items()
        if callable(value) and not inspect.isclass(value) and undocumented(value)
    }
    assert lacking == {}
