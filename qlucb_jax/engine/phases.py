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
from qlucb_jax.engine.tile import Tile

T = TypeVar("T")


class Restart(NamedTuple):
    agent_state: AgentState
    restarted: Array  # [N]
    switches: Array  # [N]: the entries of the policy that forgetting changed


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
        learner = self._learner
        unchanged = Restart(state, jnp.bool_(False), jnp.zeros(self._tile.runs, jnp.int32))
        if not may_restart:
            return unchanged

        def forget(old: Restart) -> Restart:
            new = learner.select(old.restarted, self.beginning(number, origins), old.agent_state)
            changed = learner.policies(old.agent_state).differences(learner.policies(new))
            return Restart(new, old.restarted, changed.sum((0, 1), dtype=jnp.int32))

        restarted = self.restarts(number)
        return xla.when(restarted.any(), forget, unchanged._replace(restarted=restarted))

    def _each_run(self, rule: Callable[[Agent, Problem, Array], T], number: Array) -> T:
        def one_run(agent: Agent) -> T:
            return rule(agent, self._tile.problem, number)

        return jax.vmap(one_run, axis_size=self._tile.runs)(self._agents)
