"""Posterior sampling for reinforcement learning."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax._checks import within
from qlucb_jax.agents import variates
from qlucb_jax.agents.model import ModelAgent, ModelState, at, backward_induction, weighted_sum
from qlucb_jax.agents.protocol import Problem, Trajectory


@dataclass(frozen=True)
class PSRL(ModelAgent):
    """Osband, Russo and Van Roy (2013): play the optimal policy of an MDP drawn from the posterior.

    Bayesian regret is Õ(HS√(AHK)) with pooled counts. The priors are those of rlberry's
    experiments: Dirichlet(`prior_count`, by default 1/S) for transitions, and Beta(1, 1) for
    rewards, each of which is recorded as a coin flip of the same mean.
    """

    prior_count: float | None = None

    samples_policy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prior_count is not None:
            within("prior_count", self.prior_count, closed=False)

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        coin_key, key = jax.random.split(key)
        flips = jax.random.bernoulli(coin_key, trajectory.rewards).astype(float)
        return super().update(state, trajectory._replace(rewards=flips), problem, key)

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        moves, ones, n = state.model
        prior = 1 / problem.num_states if self.prior_count is None else self.prior_count
        shapes = [prior + moves.astype(float), 1 + ones[:, None], 1 + (n - ones)[:, None]]
        logs = variates.log_gamma(key, jnp.concatenate(shapes, 1, jnp.float32))
        transitions, rewards = (
            variates.dirichlet(logs[:, :-2]),
            variates.beta(logs[:, -2], logs[:, -1]),
        )

        def q_at(step: Array, values: Array) -> Array:
            return at(rewards, step) + weighted_sum(transitions, step, values)

        return backward_induction(q_at, problem)
