"""Time and memory at large sizes. Each memory figure is the peak of a new process."""

import dataclasses
import tempfile
from functools import partial

import numpy as np
import scipy.sparse

import qlucb_jax as ql
from bench.peers import ours
from bench.timing import fresh, header, race, row, seconds
from bench.workloads import WORKLOADS

_PRELUDE = "import qlucb_jax as ql\nfrom bench.scale import hub\n"
_SWEEPS = {
    "RiverSwim: 100,000 seeds × 200 episodes": "river_swim(), episodes=200, seeds=100_000",
    "10,000 Garnet MDPs, built and run: 4 seeds × 1,000 episodes": (
        "garnet(count=10_000), episodes=1000, seeds=4"
    ),
    "Sparse, S=10,000, A=4, H=20: 64 seeds × 200 episodes": (
        "garnet(10_000, horizon=20), episodes=200, seeds=64"
    ),
    "One row of 10,000 successors among 20,000 rows of one, H=5: 16 seeds × 200 episodes": (
        "from_arrays(*hub(10_000), horizon=5), episodes=200, seeds=16"
    ),
    "UCBVI, S=5,000, A=4, three successors, H=20: 16 seeds × 50 episodes": (
        "garnet(5000, horizon=20), episodes=50, seeds=16"
    ),
}
_ANALYSES = {
    "summary": "stats.summary(r)",
    "regret, quantile band": "plot.regret(r)",
    "regret, mean band": "plot.regret(r, band='mean')",
    **{name: f"plot.{name}(r)" for name in ("histogram", "ecdf", "tail", "profile")},
    "sensitivity": "plot.sensitivity(r, 'c1')",
}
_OTHER_ANALYSES = {  # the same number of runs, with what these plots need
    "scaling": ("[ql.mdps.river_swim(s) for s in (4, 6)], seeds=50_000", "plot.scaling(r)"),
    "proof": ("ql.mdps.river_swim(), seeds=100_000, measure='proof', record=1", "plot.proof(r)"),
    "visits": ("ql.mdps.river_swim(), seeds=100_000, measure='tables'", "plot.visits(r)"),
    "values": ("ql.mdps.river_swim(), seeds=100_000, measure='tables'", "plot.values(r)"),
}


def hub(states):
    """Transitions in which the first action of state 0 leads anywhere, and rewards."""
    rows = np.r_[np.zeros(states, int), 1 : 2 * states]
    columns = np.r_[:states, np.arange(1, 2 * states) // 2]
    weights = np.r_[np.full(states, 1 / states), np.ones(2 * states - 1)]
    return scipy.sparse.coo_array((weights, (rows, columns))), np.linspace(
        0, 1, 2 * states
    ).reshape(-1, 2)


def pilot(options):
    """A short run on a large MDP with a start distribution, beside NumPy's evaluation alone."""
    states, actions, horizon, episodes, seeds = 716, 25, 30, 24, 2
    rng = np.random.default_rng(options.seed)
    shape = (states, actions, states)
    p = rng.random(shape) * (rng.random(shape) < 85 / states)
    p /= p.sum(-1, keepdims=True)
    r = rng.random(shape[:2])
    mdp = ql.mdps.from_arrays(p, r, horizon=horizon, start=np.full(states, 1 / states))

    def evaluate_in_numpy():
        every = np.arange(states)
        for policy in rng.integers(actions, size=(episodes * seeds, horizon, states)):
            v = np.zeros(states)
            for chosen in policy:
                v = r[every, chosen] + p[every, chosen] @ v

    run = partial(ql.run, ql.agents.UCBHoeffding(0.001), mdp, episodes=episodes, seeds=seeds)
    times = race(evaluate_in_numpy, run, partial(run, record=1))
    header("A pilot on a large MDP", "Contestant", "Seconds", "NumPy's time over it")
    for name, time in zip(("NumPy", "`ql.run`", "With `record=1`"), times, strict=True):
        row(name, time, times[0] / time)


def sweeps(options):
    header(
        "Large sweeps, compilation included", "Sweep", "Seconds", "Result, GB", "Peak beyond it, GB"
    )
    for name, arguments in _SWEEPS.items():
        agent = "UCBVI()" if name.startswith("UCBVI") else "UCBHoeffding(0.002)"
        time, size, most = fresh(
            f"{_PRELUDE}kept = []\n"
            f"print(seconds(lambda: kept.append(ql.run(ql.agents.{agent}, ql.mdps.{arguments}))))\n"
            "print(kept[0].nbytes / 1e9, peak())"
        )
        row(name, time, size, most - size)

    river = WORKLOADS["river"]
    header("Growth of time on river", "Change", "Time, as a multiple")
    larger = {"seeds": 10 * river.seeds, "episodes": 10 * river.episodes}
    base, *times = race(
        ours(river), *(ours(dataclasses.replace(river, **{k: v})) for k, v in larger.items())
    )
    for name, time in zip(larger, times, strict=True):
        row(f"Ten times the {name}", time / base)
    minute = ours(
        dataclasses.replace(
            river, seeds=larger["seeds"], episodes=int(river.episodes * 60 / times[0])
        )
    )
    with tempfile.TemporaryDirectory() as folder:
        plain, stored = seconds(minute), seconds(lambda: minute(out=folder))
    row(f"`out=` on a sweep of {plain:.0f} s", stored / plain)


def analyses(options):
    header(
        "Statistics and plots of 100,000 runs × 200 episodes",
        "Function",
        "Seconds",
        "Peak with the data, GB",
    )
    cases = {
        name: ("ql.mdps.river_swim(), seeds=100_000", call) for name, call in _ANALYSES.items()
    }
    plain = "ql.mdps.river_swim(), seeds=100_000"
    cases |= {
        name: (plain, call)
        for name, call in {
            "best": "stats.best(r, statistic='cvar95', pool=True)",
            "winners": "stats.winners(r)",
            "final values as CSV": "stats.to_csv(ql.stats.final_values(r))",
            "episodes_to_gap, three targets": "stats.episodes_to_gap(r, [1, 0.5, 0.1])",
            "bound_summary": "stats.bound_summary(r)",
            "so_far": "stats.so_far(u)",
            "regret, unfinished": "plot.regret(u)",
            "regret over √K": "plot.regret(r, divide_by='sqrt')",
            "distribution": "plot.distribution(r)",
        }.items()
    }
    cases["summary of two variables"] = (
        f"{plain}, measure=['regret', 'switches']",
        "stats.summary(r, ['regret', 'switches'])",
    )
    cases["scaling, 1,000 MDPs"] = (
        "ql.mdps.garnet(count=1000), seeds=100",
        "plot.scaling(r, 'v_star')",
    )
    unfinished = (  # half of the runs have reached only episode 100
        "done = (r.regret.isel(episode=0, drop=True) >= 0) & (r.seed < 50_000)\n"
        "u = r.where(done | (r.episode <= 100)).assign_coords(finished=done)\n"
    )
    for name, (arguments, call) in (cases | _OTHER_ANALYSES).items():
        prepared = unfinished if call.endswith("(u)") else ""
        drawn = ".figure.draw_without_rendering()" if call.startswith("plot") else ""
        row(
            name,
            *fresh(
                f"{_PRELUDE}agent = ql.agents.UCBHoeffding(0.002)\n"
                f"r = ql.run(agent, {arguments}, episodes=200)\n{prepared}"
                f"print(seconds(lambda: ql.{call}{drawn}), peak())"
            ),
        )
