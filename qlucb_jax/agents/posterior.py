"""Draws from the posterior of an MDP, for the agents that sample one.

A draw goes by a number that names its cell and next state, so it does not depend on the slots.
"""

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax import variates
from qlucb_jax._loops import row_sum
from qlucb_jax.agents.counts import Model, at
from qlucb_jax.agents.protocol import Problem, Trajectory


def require_bounded_rewards(owner: str, problem: Problem, fix: str) -> None:
    if problem.noisy_rewards:
        raise ValueError(
            f"{owner}'s Beta prior needs rewards in [0, 1], and Gaussian ones are unbounded: {fix}"
        )


def as_coin_flips(trajectory: Trajectory, key: Array) -> Trajectory:
    """Each reward as a coin flip of the same mean, which a Beta prior can count."""
    flips = jax.random.bernoulli(key, trajectory.rewards)
    return trajectory._replace(rewards=flips.astype(float))


def cell_names(model: Model) -> Array:
    """`[T, 1, C]`. Each is followed by a name for each next state, and three more."""
    layers, _, cells = model.counts.shape
    return jnp.arange(layers * cells, dtype=jnp.uint64).reshape(layers, 1, cells) * (
        model.num_states + 3
    )


def seen_weights(model: Model, key: Array) -> Array:
    """A Gamma(count) draw `[T, W, C]` for each slot. A count of 0 gets exactly 0."""
    slots = model.counts.shape[1]
    next_states = jnp.arange(slots)[:, None] if model.successors is None else model.successors
    weights: Array = variates.gamma(
        key, model.counts, cell_names(model) + next_states.astype(jnp.uint64)
    )
    return weights


def log_weight_of_the_end(model: Model, key: Array) -> Array:
    """The end of an episode is one more next state, with no prior count."""
    endings = model.endings()
    drawn = variates.log_gamma(jax.random.fold_in(key, 2), jnp.maximum(endings, 1))
    return jnp.where(endings > 0, drawn, -jnp.inf)


def beta_shapes(model: Model) -> Array:
    """`[T, 2, C]`: one more than the rewards of 1, and than those of 0."""
    return jnp.stack([1 + model.reward_sums, 1 + (model.n - model.reward_sums)], 1)


def beta_rewards(model: Model, key: Array) -> Array:
    """Mean rewards `[T, C]`, from a uniform prior."""
    names = cell_names(model) + model.num_states + jnp.arange(2, dtype=jnp.uint64)[:, None]
    wins, losses = variates.gamma(key, beta_shapes(model), names).swapaxes(0, 1)
    return jnp.asarray(wins.astype(float) / (wins.astype(float) + losses))


def normal_rewards(model: Model, key: Array) -> Array:
    """The same for rewards of variance 1, from a standard normal prior."""
    weight = 1 + model.n
    return model.reward_sums / weight + variates.normal(key, weight.shape) / jnp.sqrt(weight)


def normal_gamma_rewards(model: Model, squares: Array, key: Array) -> Array:
    """The same for an unknown variance, from a prior that is worth one reward of 1."""
    precision_key, mean_key = jax.random.split(key)
    weight = 1 + model.n
    mean = (1 + model.reward_sums) / weight
    rate = (1 + jnp.maximum(1 + squares - weight * mean**2, 0)) / 2
    precision = jnp.exp(variates.log_gamma(precision_key, weight / 2).astype(float)) / rate
    return mean + variates.normal(mean_key, weight.shape) / jnp.sqrt(weight * precision)


def sampled_mean(
    model: Model, step: Array, values: Array, seen: Array, others: list[tuple[Array, Array]]
) -> Array:
    """The mean `[C]` of `values` under the weights `seen`, and `others`: (weights, their value)."""
    ahead = model.weighted_sum(step, lambda slot: at(seen, step, slot), values)
    total = row_sum(at(seen, step).astype(float).T)
    for weights, value in others:
        ahead += at(weights, step) * value
        total += at(weights, step)
    return ahead / total
