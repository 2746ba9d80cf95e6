"""Update a tile of EpisodeAgents, with the runs on the last axis of every table."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import sampling
from qlucb_jax.agents.model import ModelAgent
from qlucb_jax.agents.phases import learner_of
from qlucb_jax.agents.protocol import Agent, AgentState, EpisodeAgent, Trajectory
from qlucb_jax.agents.warm_start import has_warm_start
from qlucb_jax.engine.learning import Learned, trajectories
from qlucb_jax.engine.policies import Policies, as_policies
from qlucb_jax.engine.runs_last import map_runs
from qlucb_jax.engine.state import Play
from qlucb_jax.engine.tile import move_axis, where_runs
from qlucb_jax.engine.world import World
from qlucb_jax.mdps import MDP
from qlucb_jax.plain import faults
from qlucb_jax.plain.learner import in_types_of

T = TypeVar("T")

_FEW_STATES = 16  # up to this, a planner is as fast with a count for each


class EpisodeTables(NamedTuple):
    state: AgentState  # leaves [..., N]. A planner's is without its successors, which runs share

    def by_run(self) -> AgentState:
        return move_axis(self.state, -1, 0)


def counts_by_outcome(agent: Agent, mdps: MDP) -> bool:
    """Whether the agent is a planner that need count only each cell's possible outcomes."""
    is_planner = getattr(type(learner_of(agent)), "init", None) is ModelAgent.init
    is_sparse = mdps.num_states > max(_FEW_STATES, 2 * mdps.num_outcomes) and mdps.tail is None
    return is_planner and is_sparse and not has_warm_start(agent)  # a log may hold any transition


def successors_of(mdps: MDP) -> Array:
    """The next states of a stack's outcomes, as `[M, T, W, C]`."""
    count, layers, *_, width = mdps.next_states.shape
    return cast(Array, mdps.next_states.reshape(count, layers, -1, width).swapaxes(2, 3))


class EpisodeLearner:
    def __init__(self, world: World, agent: Agent) -> None:
        self._tile = world.tile
        self._problem = world.tile.problem
        self._successors = None
        if counts_by_outcome(agent, world.mdps):
            self._successors = self._tile.apart(successors_of(world.mdps))

    def init(self, agents: EpisodeAgent, origins: Array) -> EpisodeTables:
        def init(agent: EpisodeAgent, origin: Array, successors: Array | None) -> AgentState:
            key = sampling.init_key(origin)
            if successors is None:
                return agent.init(self._problem, key)
            state = cast(ModelAgent, agent).init(self._problem, key, successors)
            return state._replace(successors=None)

        return EpisodeTables(self._each_run(init, move_axis(agents, 0, -1), origins))

    def start_from(self, agents: EpisodeAgent, stored: AgentState, origins: Array) -> EpisodeTables:
        def start(agent: EpisodeAgent, state: AgentState, origin: Array, _: None) -> AgentState:
            key = sampling.init_key(origin)
            state = in_types_of(jax.eval_shape(lambda: agent.init(self._problem, key)), state)
            return agent.start_from(state, self._problem, key)

        return EpisodeTables(self._each_run(start, *move_axis((agents, stored), 0, -1), origins))

    def policies(self, state: EpisodeTables) -> Policies:
        by_run = jnp.moveaxis(state.state.policy, -1, 0)
        return self._tile.apart(as_policies(by_run, self._problem.num_actions))

    def learn(
        self, agents: EpisodeAgent, state: EpisodeTables, play: Play, origins: Array, episode: Array
    ) -> Learned:
        def update(
            agent: EpisodeAgent,
            state: AgentState,
            played: Trajectory,
            origin: Array,
            successors: Array | None,
        ) -> tuple[AgentState, faults.Faults]:
            if successors is not None:
                state = state._replace(successors=successors)
            new = agent.update(state, played, self._problem, sampling.update_key(origin))
            if successors is not None:
                new = new._replace(successors=None)
            return new, faults.find(new, self._problem.num_actions, episode)

        agents, played = move_axis((agents, trajectories(play)), 0, -1)
        new, found = self._each_run(update, agents, state.state, played, origins)
        changed = self.policies(state).differences(self.policies(EpisodeTables(new)))
        return Learned(state=EpisodeTables(new), changed=changed, faults=found, update=None)

    def view(self, agents: EpisodeAgent, state: EpisodeTables) -> AgentState:
        if self._successors is None:
            return state.by_run()
        return state.by_run()._replace(successors=jnp.repeat(self._successors, self._tile.lanes, 0))

    def select(self, is_new: Array, new: EpisodeTables, old: EpisodeTables) -> EpisodeTables:
        return where_runs(is_new, new, old, axis=-1)

    def _each_run(self, rule: Callable[..., T], *per_run: object) -> T:
        """`rule(*per_run, successors)`. On one MDP, a vector of runs shares each successor."""
        runs = self._tile.runs
        if self._successors is None or self._tile.mdps == 1:
            shared = None if self._successors is None else self._successors[0]
            return map_runs(lambda own, shared: rule(*own, shared), runs, per_run, shared)
        successors = jnp.repeat(jnp.moveaxis(self._successors, 0, -1), self._tile.lanes, -1)
        return map_runs(lambda own, _: rule(*own), runs, (*per_run, successors))
