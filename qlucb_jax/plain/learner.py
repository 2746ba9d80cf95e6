"""Any agent as three pure functions: `init`, `act` and `update`."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import sampling
from qlucb_jax.agents.cell_protocol import CellAgent
from qlucb_jax.agents.phases import PhasedAgent, in_episode, learner_of, restarts_before
from qlucb_jax.agents.protocol import Agent, AgentState, EpisodeAgent, Problem, Trajectory
from qlucb_jax.agents.warm_start import has_warm_start, warm_start_of
from qlucb_jax.plain import cells


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LearnerState:
    """All that an agent has learned. The fields of `agent_state`, such as `q`, read as its own."""

    agent_state: AgentState
    episodes_played: Array
    random_stream: Array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "agent_state":  # as `copy` asks of an empty instance
            raise AttributeError(name)
        return getattr(self.agent_state, name)


class Phase(NamedTuple):
    """How the next episode begins."""

    agent: Agent  # with that episode's hyperparameters
    state: AgentState
    restarted: Array  # whether it has just forgotten everything


def init(agent: Agent, problem: Problem, stream: Array, q: Array | None = None) -> LearnerState:
    first = jnp.int32(1)
    origin = sampling.episode_origin(stream, first)
    agent_state = _beginning(agent, problem, first, origin, q)
    return LearnerState(agent_state, episodes_played=jnp.int32(0), random_stream=stream)


def act(policy: Array, step: Array, x: Array, draw: Array) -> Array:
    """The action in state `x`. A stochastic policy picks it with the 32 bits of `draw`."""
    choice = policy[step, x]
    if jnp.issubdtype(choice.dtype, jnp.integer):
        return choice.astype(jnp.int32)
    is_reached = (choice > 0) & (choice.cumsum() - choice <= draw.astype(float) * 2.0**-32)
    return jnp.where(is_reached, jnp.arange(len(choice), dtype=jnp.int32), 0).max()


def update(
    agent: Agent, problem: Problem, state: LearnerState, trajectory: Trajectory, length: Array
) -> LearnerState:
    """Learn from one episode, which has ended early if `length` is below H."""
    episode = state.episodes_played + 1
    origin = sampling.episode_origin(state.random_stream, episode)
    agent, before, _ = next_phase(agent, problem, state)
    if isinstance(agent, CellAgent):
        after = cells.update(agent, problem, before, trajectory, length, origin)
    else:
        trajectory = _with_end(trajectory, problem, length)
        key = sampling.update_key(origin)
        after = cast(EpisodeAgent, agent).update(before, trajectory, problem, key)
    return dataclasses.replace(state, agent_state=after, episodes_played=episode)


def next_phase(agent: Agent, problem: Problem, state: LearnerState) -> Phase:
    """The agent and its state as the next episode finds them. Only a PhasedAgent changes either."""
    if not isinstance(agent, PhasedAgent):
        return Phase(agent, state.agent_state, restarted=jnp.bool_(False))
    episode = state.episodes_played + 1
    origin = sampling.episode_origin(state.random_stream, episode)
    inner = in_episode(agent, problem, episode)
    restarted = restarts_before(agent, problem, episode)
    found = lax.cond(
        restarted, lambda: _beginning(agent, problem, episode, origin), lambda: state.agent_state
    )
    if isinstance(inner, CellAgent):  # V may depend on the phase's hyperparameters
        found = found._replace(v=cells.values(inner, problem, found.q, found.entries))
    return Phase(inner, found, restarted)


def handles_endings(agent: Agent) -> bool:
    inner = learner_of(agent)
    return not isinstance(inner, EpisodeAgent) or inner.handles_endings


def with_float_fields(agent: Agent) -> Agent:
    """The agent as its methods see it: with arrays for numbers, and floats for scalars."""
    seen: Agent = jax.tree.map(lambda x: jnp.asarray(x, None if jnp.ndim(x) else float), agent)
    return seen


def in_types_of(blank: AgentState, state: AgentState) -> AgentState:
    """A `WarmStart`'s state with its own types again, since an agent's scalars become floats."""
    return jax.tree.map(lambda like, table: jnp.asarray(table, like.dtype), blank, state)


def _beginning(
    agent: Agent, problem: Problem, episode: Array, origin: Array, q: Array | None = None
) -> AgentState:
    """The state in which a phase begins: blank, or that of a `WarmStart`."""
    key = sampling.init_key(origin)
    inner = in_episode(agent, problem, episode)
    if isinstance(inner, CellAgent):
        blank = cells.init(inner, problem, key, q)
    else:
        blank = jax.tree.map(jnp.asarray, cast(EpisodeAgent, inner).init(problem, key))
    if not has_warm_start(agent):
        return blank

    stored, is_warm = warm_start_of(agent, problem, episode)
    if isinstance(inner, CellAgent):
        warm = cells.start_from(inner, problem, stored, key)
    else:
        warm = cast(EpisodeAgent, inner).start_from(in_types_of(blank, stored), problem, key)
    return jax.tree.map(partial(jnp.where, is_warm), warm, blank)


def _with_end(trajectory: Trajectory, problem: Problem, length: Array) -> Trajectory:
    """Put the steps after `length` in the state numbered S."""
    steps = jnp.arange(problem.horizon)
    goes_on = (steps + 1 < length) | (length == problem.horizon)
    return trajectory._replace(
        states=jnp.where(steps < length, trajectory.states, problem.num_states),
        next_states=jnp.where(goes_on, trajectory.next_states, problem.num_states),
    )
