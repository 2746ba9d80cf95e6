"""Posterior sampling for reinforcement learning."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import variates
from qlucb_jax._checks import one_of, within
from qlucb_jax._loops import Index, fold
from qlucb_jax._settings import added_later
from qlucb_jax.agents import posterior
from qlucb_jax.agents.model import Backup, Model, ModelAgent, ModelState, at, backward_induction
from qlucb_jax.agents.protocol import Problem, Trajectory

_FEW_STATES = 16  # up to this, a Gamma for each is faster than the stick


@dataclass(frozen=True)
class PSRL(ModelAgent):
    """Osband, Russo and Van Roy (2013): play the optimal policy of an MDP drawn from the posterior.

    Bayesian regret is Õ(HS√(AHK)) with pooled counts. The default priors are those of rlberry's
    experiments. The paper's own experiments use `reward_prior="normal_gamma"` and `pooled=True`.

    Attributes:
        prior_count: Each next state's count in the Dirichlet prior. By default, 1/S.
        reward_prior: "beta" is uniform, and records each reward as a coin flip of the same mean.
            "normal" is standard normal, for rewards of variance 1. "normal_gamma" also learns the
            variance, from a mean of 1 that is worth one reward.
    """

    prior_count: float | None = None
    reward_prior: str = added_later("beta")

    samples_policy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("reward_prior", self.reward_prior, ("beta", "normal", "normal_gamma"))
        if self.prior_count is not None:
            within("prior_count", self.prior_count, closed=False)

    def check(self, problem: Problem, episodes: int) -> None:
        super().check(problem, episodes)
        if self.reward_prior == "beta":
            posterior.require_bounded_rewards("PSRL", problem, 'use reward_prior="normal_gamma"')

    def extend_tables(self, blank: ModelState) -> ModelState:
        needs_squares = self.reward_prior == "normal_gamma"
        return blank._replace(reward_squares=blank.reward_sums if needs_squares else None)

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        coin_key, key = jax.random.split(key)
        if self.reward_prior == "beta":
            trajectory = posterior.as_coin_flips(trajectory, coin_key)
        return super().update(state, trajectory, problem, key)

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        model = state.model
        reward_key = jax.random.fold_in(key, 3)
        rewards = None  # Beta ones are drawn with the transitions
        if state.reward_squares is not None:
            rewards = posterior.normal_gamma_rewards(model, state.reward_squares, reward_key)
        elif self.reward_prior == "normal":
            rewards = posterior.normal_rewards(model, reward_key)
        draw = self._draw_seen_states if self._breaks_a_stick(problem) else self._draw_all_states
        return backward_induction(draw(model, rewards, key), problem)

    def note(self, problem: Problem) -> str:
        if not self._breaks_a_stick(problem):
            return ""
        return "PSRL breaks a stick for its prior, where version 0.1.0 made other draws of that law"

    def _breaks_a_stick(self, problem: Problem) -> bool:
        return self.prior_count is None and problem.num_states > _FEW_STATES

    def _draw_all_states(self, model: Model, rewards: Array | None, key: Array) -> Backup:
        """A Gamma(count + prior) weight for each next state."""
        n = model.n
        prior = 1 / model.num_states if self.prior_count is None else self.prior_count
        rows = [model.moves.swapaxes(0, 1).astype(float) + prior]
        if rewards is None:
            rows.append(posterior.beta_shapes(model).swapaxes(0, 1))
        logs = variates.log_gamma(key, jnp.concatenate(rows, 0, jnp.float32)).reshape(-1, n.size)
        means = variates.beta(logs[-2], logs[-1]).reshape(n.shape) if rewards is None else rewards
        logs = logs[: model.num_states]
        if model.end_values is not None:
            logs = jnp.vstack([logs, posterior.log_weight_of_the_end(model, key).ravel()])
        weights, total = variates.dirichlet(logs)
        weights = weights.reshape(-1, *n.shape)
        total = total.reshape(n.shape)

        def q_at(step: Array, values: Array) -> Array:
            layer = 0 if self.pooled else step
            if model.end_values is not None:
                values = jnp.append(values, model.end_values[step])

            def add(y: Index, ahead: Array) -> Array:
                return ahead + weights[y, layer].astype(float) * values[y]

            return means[layer] + fold(len(values), add, jnp.zeros(n.shape[1])) / total[layer]

        return q_at

    def _draw_seen_states(self, model: Model, rewards: Array | None, key: Array) -> Backup:
        """A Gamma(count) weight for each state seen, and a Gamma(1) that is spread over all states.

        The latter has the law of S Gamma(1/S) weights, which add to the former's.
        """
        gamma_key, stick_key = jax.random.split(key)
        names = posterior.cell_names(model)[:, 0]
        means = posterior.beta_rewards(model, gamma_key) if rewards is None else rewards
        seen = posterior.seen_weights(model, gamma_key)
        prior = variates.exponential(gamma_key, names + model.num_states + 2)
        end = jnp.exp(posterior.log_weight_of_the_end(model, key))

        def q_at(step: Array, values: Array) -> Array:
            others = [(prior, variates.uniform_dirichlet_mean(stick_key, at(names, step), values))]
            if model.end_values is not None:
                others.append((end, model.end_values[step]))
            return at(means, step) + posterior.sampled_mean(model, step, values, seen, others)

        return q_at
