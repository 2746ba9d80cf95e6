"""Runs that share one compiled program."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax import engine
from qlucb_jax.agents import Agent
from qlucb_jax.identity.inspection import Inspection, inspect
from qlucb_jax.mdps import MDP, stack
from qlucb_jax.measures import Measure
from qlucb_jax.plain.state import Rules, problem_of
from qlucb_jax.starts import Start
from qlucb_jax.sweep.plan.outline import Variable

_RESERVED = ("agent", "mdp", "seed", "episode", "run", "key", "step", "state", "action")


@dataclass(frozen=True)
class Group:
    """Pairs of an agent and an MDP that differ only in traced values."""

    pairs: NDArray[np.intp]  # [P, 2]: the indices of the agent and the MDP, in order of MDP
    rules: Rules  # the agent's leaves are [P, ...]
    inspection: Inspection
    largest: tuple[MDP, ...]  # those with the widest rows, the most starts and the longest tail

    @property
    def widest(self) -> MDP:
        return self.largest[0]

    def inputs(
        self, pairs: NDArray[np.intp], seeds: NDArray[np.int64], mdps: list[MDP]
    ) -> engine.Inputs:
        """The engine's inputs for these runs, padded as all of the group's are."""
        key_words: Any = np.stack([0 * seeds, seeds], -1).astype(np.uint32)  # of `ql.key(seed)`
        padded = stack(mdps + [mdp for mdp in dict.fromkeys(self.largest) if mdp not in mdps])
        return engine.Inputs(
            rules=select_agents(self.rules, pairs),
            key_words=key_words,
            mdps=jax.tree.map(lambda x: x[: len(mdps)], padded),
        )

    def variables(self) -> dict[str, Variable]:
        reports = self.inspection.reports
        finals = self.inspection.finals
        variables = {}
        for name, leaf in (dict(sorted(reports.items())) | dict(sorted(finals.items()))).items():
            dims = self.inspection.dims[name]
            if name in _RESERVED or (name in reports and name in finals) or not name.isidentifier():
                raise ValueError(f"a measure may not call its variable {name!r}: rename it")
            if len(dims) != leaf.ndim:
                raise ValueError(
                    f"variable {name!r} has shape {leaf.shape}, but its `dims` are {dims}"
                )
            variables[name] = Variable(name in reports, dims, leaf.shape, str(leaf.dtype))
        return variables


class _FlatAgent(NamedTuple):
    leaves: list[NDArray[Any]]
    structure: Any
    types: Hashable


def select_agents(rules: Rules, index: NDArray[np.intp] | int) -> Rules:
    return rules._replace(agent=jax.tree.map(lambda x: x[index], rules.agent))


def form_groups(
    agents: list[list[Agent]], mdps: list[MDP], measures: dict[str, Measure], start: Start | None
) -> list[Group]:
    """Group the pairs by the agent's structure and the MDP's sizes. `agents` is [agent][MDP]."""
    distinct = {id(agent): agent for row in agents for agent in row}
    flat = {key: _flatten(agent) for key, agent in distinct.items()}
    members: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
    for m, mdp in enumerate(mdps):
        # Widths within a factor of two share a group, so that one wide MDP cannot slow the rest.
        size = problem_of(mdp), (mdp.num_outcomes - 1).bit_length(), _tail_length(mdp).bit_length()
        for a, row in enumerate(agents):
            agent = flat[id(row[m])]
            members[agent.structure, agent.types, size].append((a, m))

    groups = []
    for pairs in members.values():
        own_agents = [flat[id(agents[a][m])] for a, m in pairs]
        own_mdps = [mdps[m] for _, m in pairs]
        columns = zip(*(agent.leaves for agent in own_agents), strict=True)
        rules = Rules(own_agents[0].structure.unflatten(map(np.stack, columns)), measures, start)
        groups.append(
            Group(
                pairs=np.array(pairs),
                rules=rules,
                inspection=inspect(select_agents(rules, 0), problem_of(own_mdps[0])),
                largest=(
                    max(own_mdps, key=lambda mdp: mdp.num_outcomes),
                    max(own_mdps, key=lambda mdp: len(mdp.start_states)),
                    max(own_mdps, key=_tail_length),
                ),
            )
        )
    return groups


def _tail_length(mdp: MDP) -> int:
    return 0 if mdp.tail is None else len(mdp.tail.cells)


def _flatten(agent: Agent) -> _FlatAgent:
    """Scalars become floats, so that 1 and 0.5 compile alike."""
    values, structure = jax.tree.flatten(agent)
    leaves = [np.asarray(value) for value in values]
    if any(leaf.dtype.kind not in "biuf" for leaf in leaves):
        names = [field.name for field in dataclasses.fields(agent)]
        raise ValueError(
            f"the fields {names} of {type(agent).__name__} must be numbers, arrays, strings, "
            "booleans or functions: declare any other with ql.agents.static"
        )
    leaves = [leaf if leaf.ndim else leaf.astype(float) for leaf in leaves]
    return _FlatAgent(leaves, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
