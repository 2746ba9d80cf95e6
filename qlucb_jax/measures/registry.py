"""Measures by name."""

from collections.abc import Collection
from dataclasses import dataclass

from qlucb_jax._checks import one_of
from qlucb_jax.measures.basic import (
    EpisodeGap,
    GlobalSwitches,
    Optimism,
    Regret,
    Total,
    Trajectories,
)
from qlucb_jax.measures.proof import Proof
from qlucb_jax.measures.protocol import Measure
from qlucb_jax.measures.tables import Counters, TableHistory, Tables

MeasureChoice = str | Measure | Collection[str | Measure]


@dataclass(frozen=True)
class KeepState(Measure):
    """Asks `run` to keep each run's final state in `out`, so that it can be continued."""


@dataclass(frozen=True)
class KeepHardness(Measure):
    """Asks `run` for coordinates that say how hard each MDP is."""


BY_NAME: dict[str, Measure] = {
    "regret": Regret(),
    "gap_regret": Total("gap_regret", "gaps"),
    "reward": Total("reward", "rewards"),
    "switches": Total("switches", "switches"),
    "global_switches": GlobalSwitches(),
    "counters": Counters(),
    "tables": Tables(),
    "table_history": TableHistory(),
    "hardness": KeepHardness(),
    "episode_gap": EpisodeGap(),
    "optimism": Optimism(),
    "state": KeepState(),
    "trajectories": Trajectories(),
    "proof": Proof(),
}


def as_measures(measure: MeasureChoice) -> dict[str, Measure]:
    """The measures that the argument `measure=` asks for, by name, in a fixed order."""
    measures: dict[str, Measure] = {}
    for each in measure if isinstance(measure, list | tuple | set) else [measure]:
        if isinstance(each, type) and issubclass(each, Measure):
            raise ValueError(f"pass a measure, not its class: write {each.__name__}()")
        if isinstance(each, Measure):
            name = type(each).__name__
            measures[f"{name} #{len(measures)}" if name in measures else name] = each
        else:
            one_of("measure", each, BY_NAME)
            measures[str(each)] = BY_NAME[str(each)]
    if not measures:
        raise ValueError('measure is empty: ask for at least one, such as "regret"')
    if "proof" in measures:
        measures.pop("optimism", None)  # the monitor reports its variables
    return dict(sorted(measures.items()))
