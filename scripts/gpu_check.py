"""On a GPU, in under 8 minutes: run the correctness tests, compare with the CPU, and time it."""

import argparse
import dataclasses
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the tests share the device

import scipy.stats
from bench import peers, plain_jax
from bench.timing import header, race, row
from bench.workloads import WORKLOADS

import qlucb_jax as ql
from qlucb_jax.engine import survey

TESTS = ["tests/test_replay.py", "tests/test_sampling.py", "tests/test_promises.py"]
TEST_SECONDS, LAST_START = 180, 420
STEPS = 2e9  # in one timed call


def tests_pass():
    command = [sys.executable, "-m", "pytest", "-q", "-n", str(min(8, survey("cpu").slots)), *TESTS]
    try:
        return (
            subprocess.run(command, cwd=Path(__file__).parents[1], timeout=TEST_SECONDS).returncode
            == 0
        )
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
    device, deadline = parser.parse_args().device, time.monotonic() + LAST_START
    print(f"Device: {survey(device).name}")
    verdicts = tests_pass(), distributions_agree(device)
    time_workloads(device, deadline, STEPS if device == "gpu" else STEPS / 20)
    sys.exit(0 if all(verdicts) else "A check failed: see above.")
