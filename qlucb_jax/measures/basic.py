"""The measures of regret, reward, policies and optimism."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.protocol import Entries
from qlucb_jax.measures.protocol import Context, Episode, Measure
from qlucb_jax.measures.tables import table_of
from qlucb_jax.planning import ROUNDING


@dataclass(frozen=True)
class Regret(Measure):
    """Σ_k (V* − V^{π_k})(x_{k,1}), from the exact value of every episode's policy."""

    needs_regret: ClassVar[bool] = True

    def report(self, state: Any, context: Context) -> Entries:
        return {"regret": context.regret}


@dataclass(frozen=True)
class EpisodeGap(Measure):
    """The recorded episode's own term of the regret."""

    needs_regret: ClassVar[bool] = True

    def report(self, state: Any, context: Context) -> Entries:
        return {"episode_gap": context.episode_gap}


@dataclass(frozen=True)
class Total(Measure):
    """The running sum of one field of `Episode`."""

    name: str
    field: str

    def init(self, context: Context) -> Array:
        return jnp.zeros((), int if self.field == "switches" else float)

    def update(self, state: Array, episode: Episode, context: Context) -> Array:
        return state + jnp.sum(getattr(episode, self.field), dtype=state.dtype)

    def report(self, state: Array, context: Context) -> Entries:
        return {self.name: state}


@dataclass(frozen=True)
class GlobalSwitches(Measure):
    """The episodes so far in which the policy changed anywhere."""

    def init(self, context: Context) -> Array:
        return jnp.zeros((), int)

    def update(self, state: Array, episode: Episode, context: Context) -> Array:
        return state + (episode.switches > 0)

    def report(self, state: Array, context: Context) -> Entries:
        return {"global_switches": state}


@dataclass(frozen=True)
class Trajectories(Measure):
    """What was played in each recorded episode."""

    dims: ClassVar = dict.fromkeys(("states", "actions", "step_rewards", "next_states"), ("step",))

    def init(self, context: Context) -> Entries:
        steps = context.problem.horizon
        indices = dict.fromkeys(self.dims, jnp.zeros(steps, jnp.int32))
        return indices | {"step_rewards": jnp.zeros(steps)}

    def update(self, state: Entries, episode: Episode, context: Context) -> Entries:
        played = episode.states, episode.actions, episode.rewards, episode.next_states
        return dict(zip(self.dims, played, strict=True))

    def report(self, state: Entries, context: Context) -> Entries:
        return state


@dataclass(frozen=True)
class Optimism(Measure):
    """Whether Q ≥ Q* has held so far, and the first episode whose update broke it."""

    def init(self, context: Context) -> Array:
        q = table_of(context, "q", "optimism")
        return first_pessimistic(jnp.inf, q, context.q_star, 0).min()

    def update(self, state: Array, episode: Episode, context: Context) -> Array:
        q, q_star = context.agent_state.q, context.q_star
        if episode.learned_q is not None:  # no other cell changed
            steps = jnp.arange(context.problem.horizon)
            q, q_star = episode.learned_q, q_star[steps, episode.states, episode.actions]
        return first_pessimistic(state, q, q_star, context.episode).min()

    def report(self, state: Array, context: Context) -> Entries:
        return {"optimistic": jnp.isinf(state)}

    def finish(self, state: Array, context: Context) -> Entries:
        return {"first_pessimistic_episode": jnp.where(jnp.isinf(state), jnp.nan, state)}


def first_pessimistic(first: Any, estimate: Array, truth: Array, episode: Any) -> Array:
    """The earlier of `first` and, where the estimate is below the truth, `episode`."""
    is_below = estimate < truth - ROUNDING * jnp.maximum(truth, 1)
    now = jnp.where(is_below, jnp.asarray(episode, float), jnp.inf)
    return jnp.minimum(first, now)
