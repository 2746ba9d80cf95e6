"""Every agent, measure and interface."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax

import qlucb_jax as ql
from bench.peers import mdps_of, ours
from bench.timing import fresh, header, race, row, seconds
from bench.workloads import PLANNERS, WORKLOADS
from qlucb_jax import agents
from qlucb_jax.engine import survey

RIVER, GRID = WORKLOADS["river"], WORKLOADS["grid"]
CELL_AGENTS = {
    "UCBHoeffding": agents.UCBHoeffding(RIVER.c1),
    "UCBBernstein": agents.UCBBernstein(RIVER.c1),
}
CELL_AGENTS |= {name: getattr(agents, name)() for name in ("EpsilonGreedy", "OptQL", "UCBMQ")}
SLOW_AGENTS = {
    name: getattr(agents, name)() for name in ("RandQL", "UCBVI", "GreedyUCBVI", "RLSVI", "PSRL")
}
SLOW_AGENTS["PSRL(pooled=True)"] = agents.PSRL(pooled=True)
SLOW_AGENTS["OPSRL(pooled=True)"] = agents.OPSRL(pooled=True)
_MODEL_FREE_DESCENDANTS = ("UCB2", "UCBAdvantage", "QEarlySettled", "ULCB", "AMB")


def each_agent(options):
    theirs = {}
    if options.rlberry:
        script = Path(__file__).with_name("rlberry_peer.py")
        rounds = [json.loads(subprocess.check_output([options.rlberry, script])) for _ in range(3)]
        theirs = {
            name: float(np.median([each[name] for each in rounds])) / 1e6 for name in rounds[0]
        }
    header("Agents on river, in M steps/s a core", "Agent", "Ours", "rlberry", "Ratio")
    for name, agent in (CELL_AGENTS | SLOW_AGENTS).items():
        workload = dataclasses.replace(RIVER, seeds=256) if name in SLOW_AGENTS else RIVER
        rate = workload.steps / race(ours(workload, agent))[0] / 1e6 / survey(None).slots
        row(name, rate, theirs.get(name), rate / theirs[name] if name in theirs else None)


def descendants(options):
    header("Time as a multiple of the parent's", "Agent", "Parent", "river", "grid")

    def model_free(make):
        return "UCBHoeffding", lambda name: race(
            ours(WORKLOADS[name]), ours(WORKLOADS[name], make(WORKLOADS[name].c1))
        )

    def planner(agent):
        return "UCBVI", lambda name: race(
            ours(PLANNERS[name], agents.UCBVI()), ours(PLANNERS[name], agent), repeats=5
        )

    decay = optax.linear_schedule(1, 0.01, 1000)
    cases = {
        **{name: model_free(getattr(agents, name)) for name in _MODEL_FREE_DESCENDANTS},
        "AMB, refined": model_free(partial(agents.AMB, refined=True)),
        "EpsilonGreedy": model_free(lambda _: agents.EpsilonGreedy()),
        "EpsilonGreedy, with a schedule": model_free(lambda _: agents.EpsilonGreedy(decay)),
        "Restarting": model_free(lambda c1: agents.Restarting(agents.UCBHoeffding(c1), 500)),
        "MVP": planner(agents.MVP(1e-4)),
        "UCRL2": planner(agents.UCRL2()),
    }
    for name, (parent, times) in cases.items():
        row(name, parent, *(child / own for own, child in map(times, ("river", "grid"))))


def features(options):
    header("Time as a multiple of a plain run", "With", "river", "grid")
    names = (
        "proof",
        "gap_regret",
        "reward",
        "switches",
        "episode_gap",
        "optimism",
        "tables",
        "trajectories",
    )
    cases = {f'measure "{name}"': partial(ours, measure=("regret", name)) for name in names} | {
        'measure "gap_regret" alone': partial(ours, measure="gap_regret"),
        "adversarial starts": partial(ours, start="adversarial"),
        "random ties": lambda w: ours(w, agents.UCBHoeffding(w.c1, ties="random")),
        "Doubling": lambda w: ours(w, agents.Doubling(agents.UCBHoeffding(w.c1))),
        "UCBBernstein": lambda w: ours(w, agents.UCBBernstein(w.c1)),
    }
    for name, case in cases.items():
        times = (race(ours(workload), case(workload)) for workload in (RIVER, GRID))
        row(name, *(with_it / plain for plain, with_it in times))


def interfaces(options):
    header("Interfaces", "What", "Figure", "Unit")
    imports = [
        fresh("import jax; print(seconds(lambda: __import__('qlucb_jax')))")[0] for _ in range(3)
    ]
    row("`import qlucb_jax` after `import jax`", float(np.median(imports)), "s")
    first, second = fresh(
        "import qlucb_jax as ql\n"
        "for c1 in (0.002, 0.01): print(seconds(lambda: ql.run("
        "ql.agents.UCBHoeffding(c1), ql.mdps.river_swim(), episodes=1000, seeds=100)))"
    )
    row("First call: 100 seeds × 1,000 episodes of river", first, "s")
    row("The same with another c1", second, "s")
    for name, workload in (("river", RIVER), ("grid", GRID)):
        for seeds in (1, workload.seeds):
            scaled = dataclasses.replace(
                workload, seeds=seeds, episodes=workload.episodes * (1 if seeds > 1 else 20)
            )
            row(
                f"`simulate` on {name}, vmap over {seeds:,}",
                scaled.steps / _simulating(scaled) / 1e6,
                "M steps/s",
            )
        own = workload.steps / _simulating(workload, _Own) / 1e6
        row("The same with a user's agent", own, "M steps/s")
    with tempfile.TemporaryDirectory() as folder:
        for cache in ("empty", "warm"):
            command = [sys.executable, "-m", "qlucb_jax", "demo", "--out", f"{folder}/{cache}"]
            environment = os.environ | {"XDG_CACHE_HOME": folder}
            demo = partial(
                subprocess.run, command, env=environment, capture_output=True, check=True
            )
            row(f"`qlucb demo`, {cache} compilation cache", seconds(demo), "s")
        sweep = ours(dataclasses.replace(RIVER, seeds=100_000, episodes=200))
        row("100,000 seeds × 200 episodes", race(sweep, repeats=1)[0], "s")
        row("The same with `out=`", seconds(partial(sweep, out=f"{folder}/big")), "s")
        row("`ql.load` of that", seconds(partial(ql.load, f"{folder}/big")), "s")
        command = [sys.executable, "-m", "qlucb_jax", "status", f"{folder}/big"]
        status = partial(subprocess.run, command, capture_output=True, check=True)
        row("`qlucb status` of that, start-up included", race(status)[0], "s")
    row("Build a Garnet MDP, S=10,000", race(partial(ql.mdps.garnet, 10_000, horizon=20))[0], "s")
    row("Solve it", race(partial(ql.solve, ql.mdps.garnet(10_000, horizon=20)))[0], "s")
    row(
        "Build a dense MDP, S=1,000, A=4",
        race(partial(ql.mdps.random, 1000, 4, horizon=20))[0],
        "s",
    )
    row("Solve it", race(partial(ql.solve, ql.mdps.random(1000, 4, horizon=20)))[0], "s")


@dataclasses.dataclass(frozen=True)
class _Own(agents.UCBHoeffding):
    """A user's class with a method of its own, which computes the same."""

    def update_cell(self, cell, visit):
        return super().update_cell(cell, visit)


def _simulating(workload, kind=agents.UCBHoeffding):
    agent = kind(workload.c1)
    (mdp,) = mdps_of(workload)
    with jax.enable_x64(True):
        one = jax.jit(
            jax.vmap(lambda seed: ql.simulate(agent, mdp, ql.key(seed), workload.episodes).measures)
        )
        return race(lambda: jax.block_until_ready(one(np.arange(workload.seeds))))[0]
