"""Exact evaluation of many policies at once.

It computes losses, W = V* − V^π, by W_h = (V* − Q*)_h[π] + P^π W_{h+1}. No term is negative, so
nothing cancels, float32 is accurate to about 1e-6, and an optimal policy loses exactly 0.

The tile's MDPs are treated as one, with G = S · M states, and policies lie along the last axis.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import planning
from qlucb_jax._loops import fold
from qlucb_jax.engine import xla
from qlucb_jax.engine.world import World

_FUSED_TERMS = 32  # the most actions x outcomes that one fused loop holds in registers
_UNROLLED_STATES = 48  # above this, a dense backup is left to the matrix product


class Evaluator:
    def __init__(self, world: World, dtype: Any) -> None:
        mdps, self._tile, self._dtype = world.mdps, world.tile, dtype
        self._is_dense, width = planning.has_wide_rows(mdps), mdps.num_outcomes
        self._is_fused = not self._is_dense and mdps.num_actions * width <= _FUSED_TERMS
        self._gaps = merge(world.gaps.astype(dtype))  # [H, G, A]
        successors, probabilities = merge(mdps.next_states), merge(mdps.probabilities)
        if self._is_dense:
            probabilities = merge(planning.transition_matrix(mdps, jnp))
        own_mdp = jnp.arange(successors.shape[1], dtype=jnp.uint32) % self._tile.mdps
        self._successors = (
            successors.astype(jnp.uint32) * self._tile.mdps + own_mdp[None, :, None, None]
        )
        self._probabilities = probabilities.astype(dtype)  # [T, G, A, W], or [T, G, A, S] if dense

    def at_every_step(self, policies: Array) -> Array:
        """W `[H, G, P]`, of actions `[H, G, P]` or probabilities `[H, A, G, P]`."""

        def back(following: Array, step: Array) -> tuple[Array, Array]:
            losses = self._backup(following, *self._layer(policies, step))
            return losses, losses

        end, steps = (
            jnp.zeros(policies.shape[-2:], self._dtype),
            jnp.arange(len(policies), dtype=jnp.uint32),
        )
        return self._loop(lambda: lax.scan(back, end, steps, reverse=True)[1])

    def at_first_step(self, policies: Array, rows: Array | None = None) -> Array:
        """W_0 `[G, P]`, or only its `rows`, which hold the same number of states for each MDP."""
        last = len(policies) - 1
        policy, gaps, *_ = self._layer(policies, last)
        losses = _choose(
            policy, lambda a: jnp.broadcast_to(gaps[:, a, None], policy.shape[-2:]), gaps.shape[1]
        )
        if last == 0:
            return losses if rows is None else losses[rows]

        def back(i: Array, following: Array) -> Array:
            return self._backup(following, *self._layer(policies, last - i))

        end = last + (rows is None)
        if end > 1:
            losses = self._loop(lambda: lax.fori_loop(jnp.uint32(1), jnp.uint32(end), back, losses))
        if rows is None:
            return losses
        policy, *tables = self._layer(policies, 0)
        return self._backup(losses, policy[..., rows, :], *(table[rows] for table in tables))

    def _layer(self, policies: Array, step: Any) -> list[Array]:
        tables = policies, self._gaps, self._successors, self._probabilities
        return [table[step if len(table) > 1 else 0] for table in tables]

    def _loop(self, loop: Callable[[], Array]) -> Array:
        return self._tile.kernel(loop) if self._is_fused else loop()

    def _backup(
        self, following: Array, policy: Array, gaps: Array, successors: Array, probabilities: Array
    ) -> Array:
        actions = gaps.shape[1]
        if self._is_fused:
            by_action = [
                _sparse(gaps[:, a], successors[:, a], probabilities[:, a], following)
                for a in range(actions)
            ]
            return _choose(policy, by_action.__getitem__, actions)
        if self._is_dense:
            table = self._dense(gaps, probabilities, following)
        else:
            table = _sparse(gaps, successors, probabilities, following)
        table = self._tile.apart(table)
        return _choose(policy, lambda action: table[:, action], actions)

    def _dense(self, gaps: Array, probabilities: Array, following: Array) -> Array:
        """The loss `[G, A, P]` of each action, from probabilities `[G, A, S]`."""
        (_, actions, states), mdps = probabilities.shape, self._tile.mdps
        rows = probabilities.reshape(-1, mdps, actions, states)
        columns = following.reshape(states, mdps, -1)
        table = gaps.reshape(-1, mdps, actions, 1)
        if states <= _UNROLLED_STATES:
            for y in range(states):
                table = table + rows[..., y, None] * columns[y][None, :, None]
        else:  # a GPU would round the factors to TF32 at any lower precision
            table = table + jnp.einsum("xmay,ymp->xmap", rows, columns, precision="highest")
        return table.reshape(len(gaps), actions, -1)


def _sparse(gaps: Array, successors: Array, probabilities: Array, following: Array) -> Array:
    def add(j: Any, total: Array) -> Array:
        return total + probabilities[..., j, None] * xla.take(following, successors[..., j])

    start = jnp.broadcast_to(gaps[..., None], (*gaps.shape, following.shape[-1]))
    return fold(successors.shape[-1], add, start)


def _choose(policy: Array, loss_of: Callable[[Any], Array], actions: int) -> Array:
    def include(action: Any, losses: Array) -> Array:
        if policy.ndim == 3:
            return jnp.asarray(losses + policy[action].astype(losses.dtype) * loss_of(action))
        return jnp.where(policy == jnp.asarray(action, policy.dtype), loss_of(action), losses)

    return fold(actions, include, loss_of(0) * (0 if policy.ndim == 3 else 1))


def merge(table: Array) -> Array:
    """`[M, T, S, ...]` as `[T, S · M, ...]`."""
    return jnp.moveaxis(table, 0, 2).reshape(table.shape[1], -1, *table.shape[3:])
