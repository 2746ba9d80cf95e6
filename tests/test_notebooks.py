from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"


def figures(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws_its_committed_figures(path, monkeypatch):
    monkeypatch.setenv("QLUCB_SMALL", "1")
    monkeypatch.delenv("MPLBACKEND")  # so that the kernel draws inline
    notebook = nbformat.read(path, 4)
    committed = figures(notebook)
    NotebookClient(notebook, timeout=240, resources={"metadata": {"path": FOLDER}}).execute()
    assert figures(notebook) == committed > 0
