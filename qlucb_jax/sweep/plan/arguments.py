"""The forms that `run` accepts for agents, MDPs and seeds, as labelled lists."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import fits, whole
from qlucb_jax.agents import Agent, naming
from qlucb_jax.identity.protocol import require_agent
from qlucb_jax.mdps import MDP

_OneAgent = Agent | Callable[[MDP], Agent]
_Agents = _OneAgent | Sequence[_OneAgent] | Mapping[Any, _OneAgent]
AgentChoice = _Agents | Callable[[MDP], _Agents]
MDPChoice = MDP | Sequence[MDP] | Mapping[Any, MDP]
SeedChoice = int | Iterable[int]


def labelled_mdps(mdps: MDPChoice) -> dict[str, MDP]:
    """MDPs that share a name are told apart by their sizes, their parameters, or a number."""
    values = _values("mdps", mdps)
    for mdp in values:
        if not isinstance(mdp, MDP) or np.ndim(mdp.reward_scale):
            raise ValueError(f"mdps must come from ql.mdps, unstacked; got {mdp!r:.80}")
    if isinstance(mdps, Mapping):
        return dict(zip(_keys("mdps", mdps), values, strict=True))
    sizes = [{"S": m.num_states, "A": m.num_actions, "H": m.horizon} for m in values]
    names = _told_apart([mdp.name for mdp in values], sizes)
    names = _told_apart(names, [mdp.labels.parameters for mdp in values])
    return dict(zip(naming.distinct(names), values, strict=True))


def _told_apart(names: list[str], facts: Sequence[Mapping[str, float]]) -> list[str]:
    """Add to each name the facts in which its bearers differ."""
    bearers = defaultdict(list)
    for name, own in zip(names, facts, strict=True):
        bearers[name].append(own)
    differing = {
        name: {key for key in set().union(*rows) if len({row.get(key) for row in rows}) > 1}
        for name, rows in bearers.items()
    }
    return [
        name + "".join(f" {key}={_short(own[key])}" for key in own if key in differing[name])
        for name, own in zip(names, facts, strict=True)
    ]


def _short(value: float) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def labelled_agents(agents: AgentChoice, mdps: list[MDP]) -> dict[str, list[Agent]]:
    """Each label's agent on each MDP."""
    given = _values("agents", agents)
    if not any(map(_is_function, given)):
        return {label: [agent] * len(mdps) for label, agent in _for_mdp(agents, mdps[0]).items()}
    columns = [_for_mdp(agents, mdp) for mdp in mdps]
    families = [[naming.family(agent) for agent in column.values()] for column in columns]
    if any(column.keys() != columns[0].keys() for column in columns):
        if isinstance(agents(mdps[0]) if callable(agents) else agents, Mapping) or any(
            names != families[0] for names in families
        ):
            raise ValueError("agents must give the same labels, or the same classes, for each MDP")
        columns = [
            dict(zip(naming.distinct(families[0]), c.values(), strict=True)) for c in columns
        ]
    return {label: [column[label] for column in columns] for label in columns[0]}


def as_seeds(seeds: SeedChoice) -> NDArray[np.int64]:
    if not np.iterable(seeds) or isinstance(seeds, str):
        seeds = range(whole("seeds", seeds, 1, 2**32))
    if isinstance(seeds, range):
        fits(f"a sweep of {len(seeds):,} seeds", 100 * len(seeds), "split the seeds between calls")
        array: NDArray[Any] = np.arange(seeds.start, seeds.stop, seeds.step)
    else:
        array = np.asarray(list(seeds))
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iu":
        raise ValueError(f"seeds must be a count or a sequence of integers, got {seeds!r:.60}")
    for extreme in (array.min(), array.max()):
        whole("each of seeds", int(extreme), 0, 2**32 - 1)
    values, counts = np.unique(array, return_counts=True)
    if len(values) < len(array):
        raise ValueError(f"seeds repeats {values[counts > 1][0]}: each seed may appear only once")
    return array.astype(np.int64)


def _for_mdp(agents: Any, mdp: MDP) -> dict[str, Agent]:
    agents = agents(mdp) if _is_function(agents) else agents
    values = [each(mdp) if _is_function(each) else each for each in _values("agents", agents)]
    for agent in values:
        require_agent(agent)
    labels = _keys("agents", agents) if isinstance(agents, Mapping) else naming.labels(values)
    return dict(zip(labels, values, strict=True))


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, type | Agent)


def _values(name: str, given: object) -> list[Any]:
    if isinstance(given, Mapping):
        given = list(given.values())
    values = list(given) if isinstance(given, list | tuple) else [given]
    if not values:
        raise ValueError(f"{name} is empty: pass at least one")
    return values


def _keys(name: str, given: Mapping[Any, Any]) -> list[str]:
    labels = list(map(str, given))
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{name} has two labels that read {label!r}: rename one")
    return labels
