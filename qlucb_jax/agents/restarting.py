"""Periodic restarts."""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax._checks import whole
from qlucb_jax._precision import is_traced
from qlucb_jax.agents.phases import PhasedAgent
from qlucb_jax.agents.protocol import Problem
from qlucb_jax.record import MAX_EPISODES


@dataclass(frozen=True)
class Restarting(PhasedAgent):
    """Run `agent` afresh every `period` episodes, as for an MDP that may change.

    Attributes:
        agent: Any agent. If its bonus has a K, that is by default the length of one period.
        period: The episodes between restarts. It can be swept without compiling again.
    """

    period: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_traced(self.period):
            whole("period", np.asarray(self.period), 1, MAX_EPISODES)

    def planning_for(self, episodes: int) -> Self:
        return super().planning_for(self._longest_phase(episodes))

    def check(self, problem: Problem, episodes: int) -> None:
        super().check(
            problem, episodes if is_traced(self.period) else self._longest_phase(episodes)
        )

    def restarts(self, episode: Array) -> Array:
        return (episode > 1) & (self.episode_in_phase(episode) == 1)

    def episode_in_phase(self, episode: Array) -> Array:
        return (episode - 1) % jnp.int32(self.period) + 1

    def _longest_phase(self, episodes: int) -> int:
        if is_traced(self.period, episodes):
            return jnp.minimum(self.period, episodes)  # type: ignore[return-value]
        return int(min(self.period, episodes))
