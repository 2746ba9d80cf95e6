"""Time and memory at large sizes. Each memory figure is the peak of a new process."""

import dataclasses
import tempfile

from bench.peers import ours
from bench.timing import fresh, header, race, row, seconds
from bench.workloads import WORKLOADS

_PRELUDE = "import qlucb_jax as ql\nagent = ql.agents.UCBHoeffding(0.002)\n"
_SWEEPS = {
    "RiverSwim: 100,000 seeds × 200 episodes": "river_swim(), episodes=200, seeds=100_000",
    "10,000 Garnet MDPs, built and run: 4 seeds × 1,000 episodes": (
        "garnet(count=10_000), episodes=1000, seeds=4"
    ),
    "Sparse, S=10,000, A=4, H=20: 64 seeds × 200 episodes": (
        "garnet(10_000, horizon=20), episodes=200, seeds=64"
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


def sweeps(options):
    header(
        "Large sweeps, compilation included", "Sweep", "Seconds", "Result, GB", "Peak beyond it, GB"
    )
    for name, arguments in _SWEEPS.items():
        time, size, most = fresh(
            f"{_PRELUDE}kept = []\n"
            f"print(seconds(lambda: kept.append(ql.run(agent, ql.mdps.{arguments}))))\n"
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
    for name, (arguments, call) in (cases | _OTHER_ANALYSES).items():
        drawn = ".figure.draw_without_rendering()" if call.startswith("plot") else ""
        row(
            name,
            *fresh(
                f"{_PRELUDE}r = ql.run(agent, {arguments}, episodes=200)\n"
                f"print(seconds(lambda: ql.{call}{drawn}), peak())"
            ),
        )
