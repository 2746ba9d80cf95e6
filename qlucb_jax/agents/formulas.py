"""The averages and bonuses that several agents share."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from qlucb_jax.agents.protocol import Entries, Problem


def towards(old: ArrayLike, target: ArrayLike, rate: ArrayLike) -> Array:
    """Move `old` a fraction `rate` of the way to `target`."""
    return jnp.asarray(old + rate * jnp.subtract(target, old))


def running_moments(cell: Entries, value: Array, t: Array) -> Entries:
    """Welford's update of a cell's "mean" and "m2". The variance of the t values is m2 / t."""
    mean = towards(cell["mean"], value, 1 / t)
    return {"mean": mean, "m2": cell["m2"] + (value - cell["mean"]) * (value - mean)}


def weighted_moments(cell: Entries, name: str, value: Array, rate: Array) -> Entries:
    """The cell's mean `name` and its "`name`_variance", once `value` has the weight `rate` in them.

    Papers subtract the squared mean from the mean square, which is the same but for its rounding.
    """
    variance = (1 - rate) * (cell[f"{name}_variance"] + rate * (value - cell[name]) ** 2)
    return {name: towards(cell[name], value, rate), f"{name}_variance": variance}


def hoeffding_bonus(scale: float, iota: ArrayLike, t: Array, problem: Problem) -> Array:
    """Jin et al.'s b_t = c √(H³ι/t)."""
    return scale * jnp.sqrt(float(problem.horizon) ** 3 * iota) / jnp.sqrt(t)


def simplified_bonus(t: Array, cap: ArrayLike) -> Array:
    """min(1/√t + cap/t, cap), the bonus of Ménard et al.'s experiments. It has no guarantee."""
    t = jnp.maximum(t, 1)
    return jnp.minimum(1 / jnp.sqrt(t) + cap / t, cap)
