"""What the episode loop asks of a tile's agents."""

from typing import Any, NamedTuple, Protocol

import chex
import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents import Trajectory
from qlucb_jax.agents.protocol import AgentState
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.state import Play
from qlucb_jax.plain.faults import Faults


class CellUpdate(NamedTuple):
    """What a CellAgent did at each step. Every field is `[H, N]`."""

    cell: Array  # the position in a table [H, S, N, A]
    t: Array
    new_q: Array
    new_v: Array
    v: Array


class Learned(NamedTuple):
    state: AgentState
    changed: Array  # [..., N]: the entries of the policy that changed, or their number
    faults: Faults  # in what was learned. XLA drops their search unless they are read
    update: CellUpdate | None


class Learner(Protocol):
    """Agents have leaves `[N, ...]`, and the state is in the learner's own layout."""

    def init(self, agents: Any, origins: Array) -> AgentState: ...

    def start_from(self, agents: Any, stored: AgentState, origins: Array) -> AgentState:
        """The state in which runs begin from those of a `WarmStart`, which are `[N, ...]`."""

    def policies(self, state: AgentState) -> Policies: ...

    def learn(
        self, agents: Any, state: AgentState, play: Play, origins: Array, episode: Array
    ) -> Learned: ...

    def view(self, agents: Any, state: AgentState) -> AgentState:
        """Each run's state as the plain run has it, on a first axis."""

    def select(self, is_new: Array, new: AgentState, old: AgentState) -> AgentState:
        """For each run, one of two states."""


def trajectories(play: Play) -> Trajectory:
    """Each run's episode, with leaves `[N, H]`."""
    chex.assert_equal_shape(play)
    return Trajectory(
        states=play.states.T.astype(jnp.int32),
        actions=play.actions.T.astype(jnp.int32),
        rewards=play.rewards.T,
        next_states=play.next_states.T.astype(jnp.int32),
    )
