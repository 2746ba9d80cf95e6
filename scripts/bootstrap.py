"""Install the package into a virtual environment, and run a task there. It needs only Python 3.11.

demo: draw the README's figure. test: run the tests. slow: run the rest of them, which start
clusters, notebooks and the manual's examples, or compile many programs. lowest: run a few on the
lowest declared versions. docs: build the manual as a site, which opens at build/site/index.html.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTEST = ["pytest", "-q", "-n", "auto", "--maxprocesses", "8", "--dist", "worksteal", "-m"]
SPHINX = ["sphinx", "--fail-on-warning", "--fresh-env", "--quiet", "--conf-dir", "docs/site"]
SITE = "build/site"
EXTRAS = {"demo": "", "docs": "[docs]", "test": "[dev]", "slow": "[dev]"}
COMMANDS = {
    "demo": ["qlucb_jax", "demo"],
    "test": [*PYTEST, "not slow"],
    "slow": [*PYTEST, "slow"],
    "lowest": [*PYTEST, "lowest", "--ignore", "tests/test_notebooks.py"],
    "docs": [*SPHINX, "--doctree-dir", "build/doctrees", ".", SITE],
}


def requirements(task):
    if task in EXTRAS:
        return ["--editable", f".{EXTRAS[task]}"]
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["gym"]
    return ["--editable", ".", "pytest-xdist", *(each.replace(">=", "==") for each in declared)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=COMMANDS)
    options, rest = parser.parse_known_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("qlucb_jax needs Python 3.11 or newer")
    folder = ROOT / (".venv-lowest" if options.task == "lowest" else ".venv")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    install = ["pip", "install", "--quiet", *requirements(options.task)]
    for step in (install, COMMANDS[options.task] + rest):
        if status := subprocess.call([python, "-m", *step], cwd=ROOT):
            sys.exit(status)
    if options.task == "docs":
        print(f"Open {ROOT / SITE / 'index.html'}")
