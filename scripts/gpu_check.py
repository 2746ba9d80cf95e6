"""On a GPU: time it, compare it with the CPU, and run the tests. It runs from a bare checkout."""

import argparse
import dataclasses
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the tests share the device

import scipy.stats
from bench import peers, plain_jax
from bench.timing import header, race, row
from bench.workloads import WORKLOADS

import qlucb_jax as ql
from qlucb_jax.engine import survey

TESTS = ["tests/test_replay.py", "tests/test_sampling.py", "tests/test_promises.py"]
TEST_SECONDS = 240
TIMING_SECONDS = 200  # after which no more rows are started
STEPS = 2e9  # in one timed call


def tests_pass():
    if not importlib.util.find_spec("pytest"):
        print("The tests were not run, as pytest is not installed.")
        return False
    workers = ["-n", str(min(8, survey("cpu").slots))] if importlib.util.find_spec("xdist") else []
    command = [sys.executable, "-m", "pytest", "-q", *workers, *TESTS]
    try:
        return subprocess.run(command, cwd=ROOT, timeout=TEST_SECONDS).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"The tests did not finish in {TEST_SECONDS} s.")
        return False


def distributions_agree(device):
    """Each device gets seeds of its own, so that the two samples are independent."""
    header("Final regret on river", "Agent", "CPU mean", "Device mean", "Kolmogorov-Smirnov p")
    lowest = 1
    for agent in (ql.agents.UCBHoeffding(0.002), ql.agents.UCBVI(), ql.agents.PSRL()):
        cpu, other = (
            ql.run(agent, ql.mdps.river_swim(), episodes=300, seeds=seeds, device=where).regret[
                0, 0, :, -1
            ]
            for where, seeds in (("cpu", range(2048)), (device, range(2048, 4096)))
        )
        p = float(scipy.stats.ks_2samp(cpu, other).pvalue)
        row(type(agent).__name__, float(cpu.mean()), float(other.mean()), p)
        lowest = min(lowest, p)
    return lowest > 1e-3


def time_workloads(device, deadline, steps):
    header("Speed, in M steps/s", "Workload", "Runs", "Ours", "Plain JAX", "Ratio")
    river = WORKLOADS["river"]
    sized = [
        (
            "river",
            dataclasses.replace(
                river, seeds=runs, episodes=min(2000, max(10, int(steps / runs / 20)))
            ),
        )
        for runs in (4**power for power in range(5, 11))
    ]
    others = [
        (name, dataclasses.replace(w, episodes=min(w.episodes, 5000)))
        for name, w in WORKLOADS.items()
        if name != "river"
    ]
    for name, workload in sized + others:
        if time.monotonic() > deadline:
            row(name, "out of time", None, None, None)
            continue
        short = dataclasses.replace(workload, episodes=max(2, workload.episodes // 20))
        times = race(
            peers.ours(workload, device=device, record=10), peers.peer(plain_jax, short), repeats=1
        )
        mine, plain = workload.steps / times[0] / 1e6, short.steps / times[1] / 1e6
        row(name, f"{len(workload.rewards) * workload.seeds:,}", mine, plain, mine / plain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", default="gpu", choices=["gpu", "cpu"], help="cpu is a rehearsal"
    )
    device = parser.parse_args().device
    sys.stdout.reconfigure(line_buffering=True)
    print(f"Device: {survey(device).name}")
    time_workloads(
        device, time.monotonic() + TIMING_SECONDS, STEPS / (1 if device == "gpu" else 20)
    )
    verdicts = distributions_agree(device), tests_pass()
    sys.exit(0 if all(verdicts) else "A check failed: see above.")
