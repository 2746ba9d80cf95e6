"""Optimistic posterior sampling."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import variates
from qlucb_jax._checks import whole, within
from qlucb_jax._loops import row_max
from qlucb_jax._settings import static
from qlucb_jax.agents import posterior
from qlucb_jax.agents.model import ModelAgent, ModelState, at, backward_induction
from qlucb_jax.agents.protocol import Problem, Trajectory


@dataclass(frozen=True)
class OPSRL(ModelAgent):
    """Tiapkin et al. (2022): take the best of several posterior draws, under an optimistic prior.

    The prior knows only one fictitious next state, which pays 1 a step. Rewards have PSRL's Beta
    prior. The defaults are those of the paper's experiments, which also pool the counts, and have
    no guarantee. Its theorem, Õ(√(H³SAK)) as we recall it unconfirmed, is for another variant.

    Attributes:
        ensemble: The draws J in each episode.
        prior_count: The count n0 of the fictitious state.
    """

    ensemble: int = static(8)
    prior_count: float = 1.0

    samples_policy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "ensemble", whole("ensemble", self.ensemble))
        within("prior_count", self.prior_count, closed=False)

    def check(self, problem: Problem, episodes: int) -> None:
        super().check(problem, episodes)
        posterior.require_bounded_rewards("OPSRL", problem, "use another agent")

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        coin_key, key = jax.random.split(key)
        return super().update(state, posterior.as_coin_flips(trajectory, coin_key), problem, key)

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        model = state.model

        def draw(key: Array) -> tuple[Array, Array, Array, Array]:
            seen_key, prior_key = jax.random.split(key)
            logs = variates.log_gamma(prior_key, jnp.full(model.n.shape, self.prior_count))
            # The floor keeps an unvisited cell from 0/0 if a tiny prior's draw underflows.
            prior = jnp.maximum(jnp.exp(logs.astype(float)), 1e-300)
            end = jnp.exp(posterior.log_weight_of_the_end(model, key))
            rewards = posterior.beta_rewards(model, seen_key)
            return rewards, posterior.seen_weights(model, seen_key), prior, end

        draws = jax.vmap(draw)(jax.random.split(key, self.ensemble))

        def q_at(step: Array, values: Array) -> Array:
            def backup(rewards: Array, seen: Array, prior: Array, end: Array) -> Array:
                others = [(prior, problem.cap(step + 1))]
                if model.end_values is not None:
                    others.append((end, model.end_values[step]))
                return at(rewards, step) + posterior.sampled_mean(model, step, values, seen, others)

            return row_max(jax.vmap(backup)(*draws).T)

        return backward_induction(q_at, problem, problem.horizon)
