"""UCB-Hoeffding through `ql.run`, beside the compiled loop and plain JAX."""

import dataclasses
import importlib.util
import statistics
from functools import partial

import numpy as np

import qlucb_jax as ql
from bench import plain_jax
from bench.timing import header, race, row
from bench.workloads import PLANNERS, TEN_SEEDS, WORKLOADS, drawn, extreme

HAS_NUMBA = importlib.util.find_spec("numba") is not None


def mdps_of(workload):
    layers = 0 if workload.rewards.shape[1] == 1 else slice(None)
    tables = zip(workload.transitions[:, layers], workload.rewards[:, layers], strict=True)
    return [ql.mdps.from_arrays(p, r, horizon=workload.horizon, action_axis=1) for p, r in tables]


def ours(workload, agent=None, **options):
    agent = agent or ql.agents.UCBHoeffding(workload.c1)
    sizes = {"episodes": workload.episodes, "seeds": workload.seeds}
    return partial(ql.run, agent, mdps_of(workload), progress=False, **sizes, **options)


def peer(module, w):
    tables = w.transitions, w.rewards, w.horizon
    return lambda: np.asarray(
        module.final_regret(*tables, episodes=w.episodes, seeds=w.seeds, c1=w.c1)
    )


def rates(workload, plain_share=None):
    """Millions of steps a second: ours, the compiled loop's, and plain JAX's on fewer episodes."""
    contestants = {"ours": (workload, ours(workload))}
    if HAS_NUMBA:
        from bench import compiled_loop

        contestants["loop"] = workload, peer(compiled_loop, workload)
    if plain_share:
        short = dataclasses.replace(
            workload, episodes=max(10, int(workload.episodes * plain_share))
        )
        contestants["plain"] = short, peer(plain_jax, short)
    times = race(*(call for _, call in contestants.values()))
    found = {
        name: w.steps / time / 1e6
        for (name, (w, _)), time in zip(contestants.items(), times, strict=True)
    }
    return found["ours"], found.get("loop", np.nan), found.get("plain")


def workloads(options):
    header(
        "Workloads, in M steps/s",
        "Workload",
        "Ours",
        "Compiled loop",
        "Ratio",
        "Plain JAX",
        "Ratio",
    )
    ratios = []
    for name, workload in WORKLOADS.items():
        mine, loop, plain = rates(workload, plain_share=0.05)
        row(name, mine, loop, mine / loop, plain, mine / plain)
        ratios += [mine / loop] * (name != "few-seeds")
    row(
        "Geometric mean of the first five",
        None,
        None,
        statistics.geometric_mean(ratios),
        None,
        None,
    )


def _shapes(title, make, options):
    header(
        title, "Seed", "S", "A", "H", "Successors", "MDPs × seeds", "Ours", "Compiled loop", "Ratio"
    )
    ratios = []
    for seed in range(options.seed, options.seed + 12):
        workload = make(seed)
        mine, loop, _ = rates(workload)
        mdps, _, states, actions = workload.rewards.shape
        width, runs = int((workload.transitions > 0).sum(-1).max()), f"{mdps} × {workload.seeds:,}"
        row(seed, states, actions, workload.horizon, width, runs, mine, loop, mine / loop)
        ratios.append(mine / loop)
    row("Geometric mean", *[None] * 7, statistics.geometric_mean(ratios))


drawn_shapes = partial(_shapes, "Drawn shapes, in M steps/s", drawn)
extreme_shapes = partial(_shapes, "Extreme shapes, in M steps/s", extreme)


def settled(options):
    header(
        "Policies that rarely change, in M steps/s", "Workload", "Ours", "Compiled loop", "Ratio"
    )
    for name in ("river", "grid", "sparse"):
        workload = WORKLOADS[name]
        for case, changes in {
            "certified c1": {"c1": ql.theory.C1},
            "64 seeds, 50 times as long": {"episodes": 50 * workload.episodes, "seeds": 64},
        }.items():
            mine, loop, _ = rates(dataclasses.replace(workload, **changes))
            row(f"{name}, {case}", mine, loop, mine / loop)


def ten_seeds(options):
    header("Ten long runs, in M steps/s", "MDP", "Ours", "Compiled loop", "Ratio")
    ratios = []
    for name, workload in TEN_SEEDS.items():
        mine, loop, _ = rates(workload)
        row(name, mine, loop, mine / loop)
        ratios.append(mine / loop)
    row("Geometric mean", None, None, statistics.geometric_mean(ratios))


def planners(options):
    from bench import compiled_planners

    header("Planners, in M steps/s", "Agent", "MDP", "Ours", "Compiled loop", "Ratio")
    ratios = []
    for agent in ("UCBVI", "RLSVI", "PSRL"):
        for name, w in PLANNERS.items():
            if agent == "PSRL":
                w = dataclasses.replace(w, episodes=w.episodes // 4)
            loop = partial(
                compiled_planners.final_regret,
                w.transitions,
                w.rewards,
                w.horizon,
                episodes=w.episodes,
                seeds=w.seeds,
                agent=getattr(compiled_planners, agent),
            )
            mine, theirs = race(ours(w, getattr(ql.agents, agent)()), loop)
            row(agent, name, w.steps / mine / 1e6, w.steps / theirs / 1e6, theirs / mine)
            ratios.append(theirs / mine)
    row("Geometric mean", None, None, None, statistics.geometric_mean(ratios))
