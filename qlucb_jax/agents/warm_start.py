"""Runs that begin with something already learned."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax._precision import is_traced
from qlucb_jax.agents.model import ModelState
from qlucb_jax.agents.phases import PhasedAgent, layers_in, layers_of
from qlucb_jax.agents.protocol import Agent, Problem


@dataclass(frozen=True)
class WarmStart(PhasedAgent):
    """Begin each run of `agent` from what a learner has already learned.

    Tables and counts are taken over, and `agent` forms its own policy from them. Inside
    `Restarting`, every period begins from them; around it, only the first does.

    Attributes:
        agent: Any agent.
        state: One state from `ql.learner` or `ql.simulate`, of an agent that keeps the same
            tables. Its rewards must have been mapped onto [0, 1] as the MDP's are.
    """

    state: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if has_warm_start(self.agent):
            raise ValueError("agent has a WarmStart already: keep one of the two")
        state = getattr(self.state, "agent_state", self.state)
        if not hasattr(state, "policy"):
            raise ValueError(
                "state must come from ql.learner or ql.simulate. To start from a table, pass "
                f"learner.init(key, q=table); got {self.state!r:.60}"
            )
        if isinstance(state, ModelState):
            state = _without_endings(state.with_dense_counts())
        if not is_traced(state):
            state = jax.tree.map(np.array, state)
            if any(np.isnan(table).any() for table in jax.tree.leaves(state)):
                raise ValueError("state holds NaN: the run that it came from went wrong")
        object.__setattr__(self, "state", state)

    def restarts(self, episode: Array) -> Array:
        return jnp.asarray(False)


def _without_endings(state: ModelState) -> ModelState:
    """A planner counts the end of an episode as a next state, and no MDP has that one."""
    has_ended = state.visits.sum() != state.counts.sum()
    if is_traced(has_ended):
        return state._replace(reward_sums=jnp.where(has_ended, jnp.nan, state.reward_sums))
    if has_ended:
        raise ValueError(
            "state is a planner's, and has learned from episodes that ended early, so it cannot "
            "tell where they lead in an MDP: log each to H steps, in the MDP's own terminal state"
        )
    return state


def has_warm_start(agent: Agent) -> bool:
    return any(isinstance(layer, WarmStart) for layer in layers_of(agent))


def warm_start_of(agent: Agent, problem: Problem, episode: Array) -> tuple[Any, Array]:
    """The state in the agent's `WarmStart`, and whether a phase that begins now begins from it."""
    return next(
        (layer.state, own_episode == 1)
        for layer, own_episode in layers_in(agent, problem, episode)
        if isinstance(layer, WarmStart)
    )
