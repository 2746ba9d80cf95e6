"""What goes into the engine, and what it carries between episodes."""

import enum
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents import Agent
from qlucb_jax.mdps import MDP
from qlucb_jax.measures import Measure
from qlucb_jax.starts import Start


class Fault(enum.IntFlag):
    """What user-written code can get wrong that only shows while it runs."""

    START = 1
    POLICY = 2
    NAN = 4


class Inputs(NamedTuple):
    agents: Agent  # leaves [N]
    key_words: Array  # [N, words]
    mdps: MDP  # leaves [M, ...]
    measures: dict[str, Measure]
    start: Start | None


class Runs(NamedTuple):
    """All that a tile carries from one episode to the next."""

    agent: Any
    measures: dict[str, Any]
    regret: Array  # [N], on the agent's scale
    episode_gap: Array  # [N]
    faults: Array  # [N]
    last_seen: Any  # the previous policy and its losses, for a start that may not see this one

    def flagged(self, is_faulty: Array | bool, fault: Fault) -> "Runs":
        if is_faulty is False:
            return self
        return self._replace(faults=jnp.where(is_faulty, self.faults | int(fault), self.faults))
