"""What the episode loop asks of a tile's agents, and the answer for EpisodeAgents."""

from typing import Any, NamedTuple, Protocol

import chex
import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import sampling
from qlucb_jax.agents import EpisodeAgent, Trajectory
from qlucb_jax.engine.policies import Policies, as_policies
from qlucb_jax.engine.state import Play
from qlucb_jax.engine.tile import Tile, where_runs
from qlucb_jax.plain import faults
from qlucb_jax.plain.faults import Faults
from qlucb_jax.plain.learner import AgentState


class CellUpdate(NamedTuple):
    """What a CellAgent did at each step. Every field is `[H, N]`."""

    cell: Array  # the position in a table [H, S, N, A]
    t: Array
    new_q: Array
    new_v: Array
    v: Array


class Learned(NamedTuple):
    state: AgentState
    changed: Array  # [..., N]: the entries of the policy that changed
    faults: Faults  # in what was learned. XLA drops their search unless they are read
    update: CellUpdate | None


class Learner(Protocol):
    """Agents have leaves `[N, ...]`, and the state is in the learner's own layout."""

    def init(self, agents: Any, origins: Array) -> AgentState: ...

    def policies(self, state: AgentState) -> Policies: ...

    def learn(
        self, agents: Any, state: AgentState, play: Play, origins: Array, episode: Array
    ) -> Learned: ...

    def view(self, agents: Any, state: AgentState) -> AgentState:
        """Each run's state as the plain run has it, on a first axis."""

    def select(self, is_new: Array, new: AgentState, old: AgentState) -> AgentState:
        """For each run, one of two states."""


class EpisodeLearner:
    """Maps an EpisodeAgent over the runs."""

    def __init__(self, tile: Tile) -> None:
        self._tile = tile
        self._problem = tile.problem

    def init(self, agents: EpisodeAgent, origins: Array) -> AgentState:
        keys = sampling.init_key(origins)
        return jax.vmap(lambda agent, key: agent.init(self._problem, key))(agents, keys)

    def policies(self, state: AgentState) -> Policies:
        return self._tile.apart(as_policies(state.policy, self._problem.num_actions))

    def learn(
        self, agents: EpisodeAgent, state: AgentState, play: Play, origins: Array, episode: Array
    ) -> Learned:
        def update(
            agent: EpisodeAgent, state: AgentState, played: Trajectory, key: Array
        ) -> tuple[AgentState, Faults]:
            new = agent.update(state, played, self._problem, key)
            return new, faults.find(new, self._problem.num_actions, episode)

        new, found = jax.vmap(update)(
            agents, state, trajectories(play), sampling.update_key(origins)
        )
        changed = self.policies(state).differences(self.policies(new))
        return Learned(state=new, changed=changed, faults=found, update=None)

    def view(self, agents: EpisodeAgent, state: AgentState) -> AgentState:
        return state

    def select(self, is_new: Array, new: AgentState, old: AgentState) -> AgentState:
        return where_runs(is_new, new, old, axis=0)


def trajectories(play: Play) -> Trajectory:
    """Each run's episode, with leaves `[N, H]`."""
    chex.assert_equal_shape(play)
    return Trajectory(
        states=play.states.T.astype(jnp.int32),
        actions=play.actions.T.astype(jnp.int32),
        rewards=play.rewards.T,
        next_states=play.next_states.T.astype(jnp.int32),
    )
