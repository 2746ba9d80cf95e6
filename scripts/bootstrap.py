"""Install the package into .venv, then run `demo` or `test`. It needs only Python 3.11 or newer."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "demo": (".", ["qlucb_jax", "demo"]),
    "test": (".[dev]", ["pytest", "-q", "-n", "auto", "--maxprocesses", "8"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    options, rest = parser.parse_known_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("qlucb_jax needs Python 3.11 or newer")
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    package, command = TASKS[options.task]
    for step in (["pip", "install", "--quiet", "--editable", package], command + rest):
        if status := subprocess.call([PYTHON, "-m", *step], cwd=ROOT):
            sys.exit(status)
