"""Runs that share one compiled program, and what tracing one of them reveals."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from qlucb_jax._settings import is_built_in
from qlucb_jax.agents import Agent, CellAgent, Problem
from qlucb_jax.agents.contract import check_protocol
from qlucb_jax.agents.protocol import learner_of
from qlucb_jax.engine.episodes import Engine
from qlucb_jax.engine.simulate import problem_of
from qlucb_jax.engine.state import Inputs
from qlucb_jax.engine.tile import Tile
from qlucb_jax.mdps import MDP, stack
from qlucb_jax.measures import Measure
from qlucb_jax.measures.registry import BY_NAME
from qlucb_jax.starts import Start
from qlucb_jax.sweep.identity import digest

_RESERVED = ("agent", "mdp", "seed", "episode", "run", "key", "step", "state", "action")


class Variable(NamedTuple):
    """One run's share of a variable of the results."""

    is_recorded: bool  # kept at each recorded episode, rather than once
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str

    @property
    def bytes(self) -> int:
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize


class Footprint(NamedTuple):
    variables: dict[str, Variable]
    state_bytes: int  # of one run


@dataclass(frozen=True)
class Group:
    """Pairs of an agent and an MDP that differ only in traced values."""

    pairs: NDArray[np.intp]  # [P, 2]: the indices of the agent and the MDP
    agents: Agent  # leaves [P, ...]
    widest: list[MDP]  # stacked with any of the group's MDPs, these give the group's padding
    measures: dict[str, Measure]
    start: Start | None

    @property
    def problem(self) -> Problem:
        return problem_of(self.widest[0])

    @property
    def touches_few_cells(self) -> bool:
        return isinstance(learner_of(self.agents), CellAgent)

    def inputs(self, pairs: NDArray[np.intp], seeds: NDArray[np.int64], mdps: list[MDP]) -> Inputs:
        """The engine's inputs for these runs, which are in order of MDP."""
        words: Any = np.stack([0 * seeds, seeds], -1).astype(
            np.uint32
        )  # the data of `ql.key(seed)`
        padded = jax.tree.map(lambda x: x[: len(mdps)], stack([*mdps, *self.widest]))
        agents = jax.tree.map(lambda x: x[pairs], self.agents)
        return Inputs(agents, words, padded, self.measures, self.start)

    @functools.cached_property
    def agent_code(self) -> str:
        """A hash of the agent's traced computation and its constants; empty for built-in code."""
        return "" if is_built_in(self.agents) else self._hash({"regret": BY_NAME["regret"]}, None)

    @functools.cached_property
    def code(self) -> str:
        """The same for the agent, the measures and the start together."""
        if all(map(is_built_in, (*self.measures.values(), self.start))):
            return self.agent_code
        return self._hash(self.measures, self.start)

    @functools.cached_property
    def program_id(self) -> str:
        """Equal for groups that compile alike. JAX's own cache would miss an edited global."""
        agent = self.code or str(jax.tree.structure(self.agents))
        return digest(agent, list(self.measures), type(self.start), self.problem)

    @functools.cached_property
    def footprint(self) -> Footprint:
        if self.code or self.program_id not in _FOOTPRINTS:
            _FOOTPRINTS[self.program_id] = self._measure()
        return _FOOTPRINTS[self.program_id]

    def _probe(self, measures: dict[str, Measure], start: Start | None) -> Inputs:
        """One run's inputs, with a padding that does not depend on the rest of the group."""
        mdp = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((1, *x.shape[:-1], 2) if x.ndim else (1,), x.dtype),
            self.widest[0],
        )
        agent = jax.tree.map(lambda x: x[:1], self.agents)
        check_protocol(jax.tree.map(lambda x: x[0], agent), self.problem)
        words: Any = np.zeros((1, 2), np.uint32)
        return Inputs(agent, words, mdp, measures, start)

    def _hash(self, measures: dict[str, Measure], start: Start | None) -> str:
        def whole_run(inputs: Inputs, stops: Any) -> Any:
            engine = Engine(Tile(self.problem), inputs)
            runs, reports = engine.advance(engine.begin(), jnp.int32(0), stops, 1)
            return reports, engine.finish(runs, stops[0])

        # Without its unused arguments, the text would not say which field the code reads.
        lowered = jax.jit(whole_run, keep_unused=True).trace(
            self._probe(measures, start), np.ones(1, np.int32)
        )
        return digest(lowered.lower(lowering_platforms=("cpu",)).as_text())

    def _measure(self) -> Footprint:
        def outputs(inputs: Inputs) -> Any:
            engine, episode = Engine(Tile(self.problem), inputs), jnp.int32(1)
            runs = engine.begin()
            return runs, engine.report(runs, episode), engine.finish(runs, episode)[1]

        runs, reports, finals = jax.eval_shape(outputs, self._probe(self.measures, self.start))
        declared = {name: dims for m in self.measures.values() for name, dims in m.dims.items()}
        variables = {}
        for name, leaf in (reports | finals).items():
            shape = leaf.shape[1:]
            dims = declared.get(name, tuple(f"{name}_{axis}" for axis in range(len(shape))))
            if name in _RESERVED or (name in reports and name in finals) or not name.isidentifier():
                raise ValueError(f"a measure may not call its variable {name!r}: rename it")
            if len(dims) != len(shape):
                raise ValueError(f"variable {name!r} has shape {shape}, but its `dims` are {dims}")
            variables[name] = Variable(name in reports, tuple(dims), shape, str(leaf.dtype))
        return Footprint(variables, sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(runs)))


_FOOTPRINTS: dict[str, Footprint] = {}


def form_groups(
    agents: list[list[Agent]], mdps: list[MDP], measures: dict[str, Measure], start: Start | None
) -> list[Group]:
    """Group the pairs by the agent's structure and the MDP's sizes. `agents` is [agent][MDP]."""
    # Widths within a factor of two share a group, so that one wide MDP cannot slow the rest.
    sizes = [(problem_of(mdp), (mdp.num_outcomes - 1).bit_length()) for mdp in mdps]
    flat: dict[int, Any] = {}
    members: dict[Any, list[tuple[int, int]]] = {}
    for m, size in enumerate(sizes):
        for a, row in enumerate(agents):
            if id(row[m]) not in flat:
                flat[id(row[m])] = _flatten(row[m])
            members.setdefault((flat[id(row[m])][1], size), []).append((a, m))

    groups = []
    for ((structure, _), _), pairs in members.items():
        columns = zip(*(flat[id(agents[a][m])][0] for a, m in pairs), strict=True)
        own = [mdps[m] for _, m in pairs]
        widest = (
            max(own, key=lambda mdp: mdp.num_outcomes),
            max(own, key=lambda mdp: len(mdp.start_states)),
        )
        stacked = jax.tree.unflatten(structure, map(np.stack, columns))
        groups.append(Group(np.array(pairs), stacked, list(widest), measures, start))
    return groups


def _flatten(agent: Agent) -> tuple[list[NDArray[Any]], Any]:
    """The agent's leaves, with scalars as floats so that 1 and 0.5 compile alike, and its kind."""
    values, structure = jax.tree.flatten(agent)
    leaves = [np.asarray(value) for value in values]
    if any(leaf.dtype.kind not in "biuf" for leaf in leaves):
        names = [field.name for field in dataclasses.fields(agent)]
        raise ValueError(
            f"the fields {names} of {type(agent).__name__} must be numbers, arrays, strings, "
            "booleans or functions: declare any other with ql.agents.static"
        )
    leaves = [leaf if leaf.ndim else leaf.astype(float) for leaf in leaves]
    return leaves, (structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
