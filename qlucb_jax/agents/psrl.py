"""Posterior sampling for reinforcement learning."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import variates
from qlucb_jax._checks import within
from qlucb_jax._loops import weighted_sum
from qlucb_jax.agents.model import ModelAgent, ModelState, backward_induction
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

    def check(self, problem: Problem, episodes: int) -> None:
        super().check(problem, episodes)
        if problem.noisy_rewards:
            raise ValueError(
                "PSRL's Beta prior needs rewards in [0, 1], and Gaussian ones are unbounded: "
                "use another agent"
            )

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        coin_key, key = jax.random.split(key)
        flips = jax.random.bernoulli(coin_key, trajectory.rewards).astype(float)
        return super().update(state, trajectory._replace(rewards=flips), problem, key)

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        model = state.model
        n = model.n
        ones = model.reward_sums
        prior = 1 / problem.num_states if self.prior_count is None else self.prior_count
        # One row for each next state, then two for the reward, all drawn together.
        moves = model.moves.swapaxes(0, 1).astype(float) + prior
        counts = jnp.concatenate([moves, 1 + ones[None], 1 + (n - ones)[None]], 0, jnp.float32)
        logs = variates.log_gamma(key, counts).reshape(-1, n.size)
        rewards = variates.beta(logs[-2], logs[-1]).reshape(n.shape)
        logs = logs[:-2]
        if model.end_values is not None:  # the end is one more next state, with no prior count
            endings = model.endings().reshape(1, -1)
            drawn = variates.log_gamma(jax.random.fold_in(key, 1), jnp.maximum(endings, 1))
            logs = jnp.concatenate([logs, jnp.where(endings > 0, drawn, -jnp.inf)])
        weights, total = variates.dirichlet(logs)
        weights = weights.reshape(-1, *n.shape)
        total = total.reshape(n.shape)

        def q_at(step: Array, values: Array) -> Array:
            layer = 0 if self.pooled else step
            if model.end_values is not None:
                values = jnp.append(values, model.end_values[step])
            drawn = weights[:, layer]
            return rewards[layer] + weighted_sum(lambda y: drawn[y], values) / total[layer]

        return backward_induction(q_at, problem)
