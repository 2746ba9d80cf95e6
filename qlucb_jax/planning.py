"""Backward induction and policy evaluation, in float64."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike, NDArray

from qlucb_jax._checks import fits
from qlucb_jax._loops import row_max
from qlucb_jax.mdps.mdp import MDP, Table, like, require_single

TIE_TOLERANCE = 1e-9  # values this close count as equal, if they are of ordinary size
ROUNDING = 1e-12  # of a value, after sums over steps and outcomes
_ROUNDING_OF_A_GAP = 2.0**-46  # of the values that it is the difference of

Values = NDArray[np.float64]


class Solution(NamedTuple):
    """What `ql.solve` returns, in the MDP's reward units."""

    q: Values  # [H, S, A]
    v: Values  # [H + 1, S]
    policy: NDArray[np.intp]  # [H, S], the first optimal action
    value: float  # V* under the start distribution

    @property
    def gaps(self) -> Values:
        """V* − Q* `[H, S, A]`, and exactly 0 for the actions that tie with the best."""
        v = self.v[:-1, :, None]
        # Rewards that cancel leave a V near 0 with the rounding of the larger values.
        rounding = min(ROUNDING * abs(self.v).max(), TIE_TOLERANCE)
        return np.where(v - self.q > np.maximum(tie_tolerance(v), rounding), v - self.q, 0)


class Optimal(NamedTuple):
    """On the agent's scale, with a first axis of MDPs for a stack."""

    q: Array  # [H, S, A]
    v: Array  # [H + 1, S]
    gaps: Array  # [H, S, A]: V* − Q*, and 0 where that is only rounding


def tie_tolerance(values: Table) -> Table:
    """How close to each of `values` counts as a tie. It never depends on the range of rewards."""
    xp = values.__array_namespace__()
    return xp.clip(xp.asarray(TIE_TOLERANCE), ROUNDING * abs(values), 1e-6 * abs(values))


def solve(mdp: MDP) -> Solution:
    """The optimal values, the gaps and an optimal policy.

    Args:
        mdp: One MDP.
    """
    require_single(mdp)
    cells = mdp.horizon * mdp.num_states * mdp.num_actions
    fits("Q*", 10 * cells, "use a shorter horizon")
    q = np.empty((mdp.horizon, mdp.num_states, mdp.num_actions))

    def best(step: int, layer: Values) -> Any:
        q[step] = layer
        return layer.max(-1)

    v = _induct(mdp, best)
    policy = (q >= v[:-1, :, None] - tie_tolerance(v[:-1, :, None])).argmax(-1)
    return Solution(q, v, policy, float(_at_start(mdp, v[0])))


def optimal_value(mdps: MDP) -> Values:
    """V* under the start distribution, for each of a `stack` of MDPs."""
    return _at_start(mdps, _induct(mdps, lambda _, q: q.max(-1))[0])


def optimal_q(mdp: MDP) -> Array:
    """Q* `[..., H, S, A]` of an MDP or a stack, in JAX and in units of the reward range.

    Rewards are not shifted as they are for agents, since a large penalty would then swamp the gaps.
    """
    backup = bellman(mdp, jnp, unit=mdp.reward_scale)

    def back(values: Array, step: Array) -> tuple[Array, Array]:
        q = backup(step, values)
        return row_max(q), q

    end = jnp.zeros((*mdp.reward_scale.shape, mdp.num_states))
    _, q = lax.scan(back, end, jnp.arange(mdp.horizon), reverse=True)
    return jnp.moveaxis(q, 0, -3)


def optimal(mdp: MDP, q: Array) -> Optimal:
    """From the MDP's `optimal_q`."""
    v = row_max(q)[..., None]
    gaps = jnp.where(v - q > _ROUNDING_OF_A_GAP * abs(v), v - q, 0)
    steps_left = jnp.arange(mdp.horizon, 0, -1)[:, None, None]
    shift = -like(mdp.reward_offset / mdp.reward_scale, q) * steps_left
    end = jnp.zeros_like(v[..., :1, :, 0])
    return Optimal(q + shift, jnp.concatenate([(v + shift)[..., 0], end], -2), gaps)


def evaluate(mdp: MDP, policy: ArrayLike) -> Values:
    """The values `[H + 1, S]` of a policy.

    Args:
        mdp: One MDP.
        policy: Whole-number actions, `[H, S]` or `[S]`, or probabilities, `[H, S, A]` or `[S, A]`.
    """
    require_single(mdp)
    weights = as_probabilities(mdp, policy)
    return _induct(mdp, lambda step, q: (weights[step] * q).sum(-1))


def as_probabilities(mdp: MDP, policy: ArrayLike) -> Values:
    """Any policy that `evaluate` takes, checked, as `[H, S, A]`."""
    table = np.asarray(policy)
    shape = (mdp.horizon, mdp.num_states, mdp.num_actions)
    could_be_weights = table.shape == shape[1:] and table.dtype.kind == "f"
    if table.shape in (shape[:2], shape[1:2]) and not could_be_weights:
        if not np.isin(table, np.arange(mdp.num_actions)).all():
            raise ValueError(f"policy must hold actions from 0 to {mdp.num_actions - 1}")
        table = table[..., None] == np.arange(mdp.num_actions)
    elif table.shape not in (shape, shape[1:]):
        raise ValueError(
            f"policy must be actions {shape[:2]} or probabilities {shape}, got shape {table.shape}"
        )
    if not ((table >= 0).all() and np.allclose(table.sum(-1), 1, rtol=0, atol=1e-5)):
        raise ValueError("policy must hold probabilities that sum to 1 in each state")
    return np.broadcast_to(table / table.sum(-1, keepdims=True, dtype=float), shape)


def bellman(mdp: MDP, xp: Any = np, unit: Table = None) -> Callable[[Any, Table], Table]:
    """The map from a step and V `[..., S]` at the next to Q `[..., S, A]`, in NumPy or JAX."""

    def in_units(rewards: Table) -> Table:
        return rewards if unit is None else rewards / like(unit, rewards)

    rewards = (mdp.probabilities * in_units(mdp.rewards)).sum(-1)
    is_wide = has_wide_rows(mdp)
    weights = transition_matrix(mdp, xp) if is_wide else mdp.probabilities
    stack = mdp.reward_scale.shape
    first_states = mdp.num_states * xp.arange(math.prod(stack)).reshape(*stack, 1, 1, 1, 1)
    successors = first_states + (0 if is_wide else mdp.next_states)  # in the flattened values

    def backup(step: Any, values: Table) -> Table:
        layer = 0 if mdp.stationary else step
        p = weights[..., layer, :, :, :]
        r = rewards[..., layer, :, :]
        rows = values.shape[:-1]
        if is_wide:
            return r + (p.reshape(*rows, -1, mdp.num_states) @ values[..., None]).reshape(r.shape)
        terms = xp.take(values.ravel(), successors[..., layer, :, :, :], mode="clip")
        terms *= p
        q = r + terms.sum(-1)
        if mdp.tail is None:
            return q
        ahead = in_units(mdp.tail.rewards) + xp.take_along_axis(values, mdp.tail.next_states, -1)
        return q + tail_means(mdp, layer, ahead, xp)

    return backup


def tail_means(mdp: MDP, layer: Any, values: Table, xp: Any) -> Table:
    """Each cell's Σ probability · value over its outcomes in the tail, as `[..., S, A]`."""
    assert mdp.tail is not None
    cells = mdp.num_states * mdp.num_actions
    stack = mdp.reward_scale.shape
    cell = mdp.tail.cells - layer * cells
    is_here = (cell >= 0) & (cell < cells)
    index = xp.where(is_here, cell, 0) + cells * xp.arange(math.prod(stack)).reshape(*stack, 1)
    terms = xp.where(is_here, mdp.tail.probabilities * values, 0)
    sums = _bincount(index, terms, cells * math.prod(stack), xp)
    return sums.reshape(*stack, mdp.num_states, mdp.num_actions)


def has_wide_rows(mdp: MDP) -> bool:
    """Whether a product over all states is faster than a sum over outcomes."""
    return mdp.num_states > 8 and 4 * mdp.num_outcomes > mdp.num_states and mdp.tail is None


def transition_matrix(mdp: MDP, xp: Any = np) -> Any:
    """P as `[..., T, S, A, S]`, of an MDP without a tail."""
    shape = (*mdp.next_states.shape[:-1], mdp.num_states)
    size = math.prod(shape)
    index = xp.arange(0, size, mdp.num_states).reshape(*shape[:-1], 1) + mdp.next_states
    return _bincount(index, mdp.probabilities, size, xp).reshape(shape)


def _bincount(index: Table, weights: Table, size: int, xp: Any) -> Table:
    length = {"minlength": size} if xp is np else {"length": size}
    return xp.bincount(index.ravel(), weights.ravel(), **length)


def _induct(mdp: MDP, choose: Callable[[int, Values], Any]) -> Values:
    v = np.zeros((mdp.horizon + 1, *np.shape(mdp.reward_scale), mdp.num_states))
    backup = bellman(jax.tree.map(np.asarray, mdp))
    for step in reversed(range(mdp.horizon)):
        v[step] = choose(step, backup(step, v[step + 1]))
    return v


def _at_start(mdp: MDP, values: Values) -> Values:
    starts = np.take_along_axis(values, np.asarray(mdp.start_states), -1)
    return np.asarray((starts * np.asarray(mdp.start_probabilities)).sum(-1))
