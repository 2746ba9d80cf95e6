"""Posterior sampling for reinforcement learning."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import variates
from qlucb_jax._checks import within
from qlucb_jax._loops import Index, fold, row_sum
from qlucb_jax.agents.model import Backup, Model, ModelAgent, ModelState, at, backward_induction
from qlucb_jax.agents.protocol import Problem, Trajectory

_FEW_STATES = 16  # up to this, a Gamma for each is faster than the stick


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
        draw = self._draw_seen_states if self._breaks_a_stick(problem) else self._draw_all_states
        return backward_induction(draw(state.model, problem, key), problem)

    def note(self, problem: Problem) -> str:
        if not self._breaks_a_stick(problem):
            return ""
        return "PSRL breaks a stick for its prior, where version 0.1.0 made other draws of that law"

    def _breaks_a_stick(self, problem: Problem) -> bool:
        return self.prior_count is None and problem.num_states > _FEW_STATES

    def _draw_all_states(self, model: Model, problem: Problem, key: Array) -> Backup:
        """A Gamma(count + prior) weight for each next state."""
        n = model.n
        ones = model.reward_sums
        prior = 1 / problem.num_states if self.prior_count is None else self.prior_count
        # One row for each next state, then two for the reward, all drawn together.
        moves = model.moves.swapaxes(0, 1).astype(float) + prior
        counts = jnp.concatenate([moves, 1 + ones[None], 1 + (n - ones)[None]], 0, jnp.float32)
        logs = variates.log_gamma(key, counts).reshape(-1, n.size)
        rewards = variates.beta(logs[-2], logs[-1]).reshape(n.shape)
        logs = logs[:-2]
        if model.end_values is not None:
            logs = jnp.concatenate([logs, _log_weight_of_the_end(model, key).reshape(1, -1)])
        weights, total = variates.dirichlet(logs)
        weights = weights.reshape(-1, *n.shape)
        total = total.reshape(n.shape)

        def q_at(step: Array, values: Array) -> Array:
            layer = 0 if self.pooled else step
            if model.end_values is not None:
                values = jnp.append(values, model.end_values[step])

            def add(y: Index, ahead: Array) -> Array:
                return ahead + weights[y, layer].astype(float) * values[y]

            return rewards[layer] + fold(len(values), add, jnp.zeros(n.shape[1])) / total[layer]

        return q_at

    def _draw_seen_states(self, model: Model, problem: Problem, key: Array) -> Backup:
        """A Gamma(count) weight for each state seen, and a Gamma(1) that is spread over all states.

        The latter has the law of S Gamma(1/S) weights, which add to the former's.
        """
        layers, slots, cells = model.counts.shape
        states = problem.num_states
        gamma_key, stick_key = jax.random.split(key)
        # A draw goes by its cell and next state, so it does not depend on the slots.
        names = jnp.arange(layers * cells, dtype=jnp.uint64).reshape(layers, 1, cells) * (
            states + 3
        )
        next_states = jnp.arange(slots)[:, None] if model.successors is None else model.successors
        ones = model.reward_sums
        shapes = jnp.stack([1 + ones, 1 + (model.n - ones)], 1)
        for_rewards = names + states + jnp.arange(2, dtype=jnp.uint64)[:, None]
        wins, losses = variates.gamma(gamma_key, shapes, for_rewards).swapaxes(0, 1)
        seen = variates.gamma(gamma_key, model.counts, names + next_states.astype(jnp.uint64))
        prior = variates.exponential(gamma_key, names[:, 0] + states + 2)
        end = None if model.end_values is None else jnp.exp(_log_weight_of_the_end(model, key))

        def q_at(step: Array, values: Array) -> Array:
            spread = variates.uniform_dirichlet_mean(stick_key, at(names, step, 0), values)
            ahead = model.weighted_sum(step, lambda slot: at(seen, step, slot), values)
            ahead += at(prior, step) * spread
            total = at(prior, step) + row_sum(at(seen, step).astype(float).T)
            if end is not None and model.end_values is not None:
                ahead += at(end, step) * model.end_values[step]
                total += at(end, step)
            win = at(wins, step).astype(float)
            return win / (win + at(losses, step)) + ahead / total

        return q_at


def _log_weight_of_the_end(model: Model, key: Array) -> Array:
    """The end of an episode is one more next state, with no prior count."""
    endings = model.endings()
    drawn = variates.log_gamma(jax.random.fold_in(key, 2), jnp.maximum(endings, 1))
    return jnp.where(endings > 0, drawn, -jnp.inf)
