"""Timing and printing."""

import statistics
import subprocess
import sys
import time
from pathlib import Path


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def race(*calls, repeats=3):
    """The median seconds of each call. They take turns, after a first round that compiles."""
    rounds = [[seconds(call) for call in calls] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def fresh(source):
    """The numbers that `source` prints in a new interpreter, which knows `seconds` and `peak`."""
    prelude = "from bench.timing import peak, seconds\n"
    command = [sys.executable, "-c", prelude + source]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True
    )
    return [float(word) for word in done.stdout.split()]


def peak():
    """The most gigabytes that this process has held, on Linux."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    def text(cell):
        if not isinstance(cell, float):
            return "" if cell is None else str(cell)
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"

    print(f"| {' | '.join(map(text, cells))} |", flush=True)
