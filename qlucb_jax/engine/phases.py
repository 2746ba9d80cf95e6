"""Begin and restart a tile's agents."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.phases import PhasedAgent, in_episode, restarts_before
from qlucb_jax.agents.protocol import Agent, AgentState, Problem
from qlucb_jax.agents.warm_start import has_warm_start, warm_start_of
from qlucb_jax.engine import xla
from qlucb_jax.engine.learning import Learner
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.tile import Tile

T = TypeVar("T")


class Restart(NamedTuple):
    agent_state: AgentState
    restarted: Array  # [N]


class Phases:
    """Each method takes the number of an episode, from 1."""

    def __init__(self, agents: Agent, learner: Learner, tile: Tile) -> None:
        self._agents = agents
        self._learner = learner
        self._tile = tile
        self.may_restart = isinstance(agents, PhasedAgent)

    def agents(self, number: Array) -> Agent:
        """Those that learn in this episode."""
        if not self.may_restart:
            return self._agents
        return self._tile.apart(self._each_run(in_episode, number))

    def restarts(self, number: Array) -> Array:
        """Whether each run forgets everything just before this episode."""
        return self._each_run(restarts_before, number)

    def beginning(self, number: Array, origins: Array) -> AgentState:
        """The state in which a phase would begin with this episode."""
        agents = self.agents(number)
        blank = self._learner.init(agents, origins)
        if not has_warm_start(self._agents):
            return blank
        stored, is_warm = self._each_run(warm_start_of, number)
        warm = self._learner.start_from(agents, stored, origins)
        return self._learner.select(is_warm, warm, blank)

    def before(
        self, number: Array, state: AgentState, origins: Array, may_restart: bool
    ) -> Restart:
        """The state as this episode finds it."""
        if not may_restart:
            return Restart(state, jnp.bool_(False))
        restarted = self.restarts(number)

        def forget(old: AgentState) -> AgentState:
            return self._learner.select(restarted, self.beginning(number, origins), old)

        return Restart(xla.when(restarted.any(), forget, state), restarted)

    def switches(self, number: Array, played: Policies, learned: Array, origins: Array) -> Array:
        """The entries `[N]` that change from `played` to this episode's policies.

        They are those `learned`, unless a restart discards them unplayed.
        """
        restarted = self.restarts(number)

        def to_the_beginning(learned: Array) -> Array:
            fresh = self._learner.policies(self.beginning(number, origins))
            changed = played.differences(fresh).sum((0, 1), dtype=jnp.int32)
            return jnp.where(restarted, changed, learned)

        return xla.when(restarted.any(), to_the_beginning, learned)

    def _each_run(self, rule: Callable[[Agent, Problem, Array], T], number: Array) -> T:
        def one_run(agent: Agent) -> T:
            return rule(agent, self._tile.problem, number)

        return jax.vmap(one_run, axis_size=self._tile.runs)(self._agents)
