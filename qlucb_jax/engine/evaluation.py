"""Exact evaluation of many policies at once.

It computes losses, W = V* − V^π, by W_h = (V* − Q*)_h[π] + P^π W_{h+1}. No term is negative, so
nothing cancels, float32 is accurate to about 1e-6, and an optimal policy loses exactly 0.

The tile's MDPs are treated as one, with G = S · M states, and policies lie along the last axis.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax.engine import xla
from qlucb_jax.engine.world import World

_FUSED_TERMS = 32  # the most actions x outcomes that one fused loop holds in registers
_UNROLLED_STATES = 48  # above this, a dense backup is left to the matrix product


class Evaluator:
    def __init__(self, world: World, dtype: Any) -> None:
        mdps, self._tile, self._dtype = world.mdps, world.tile, dtype
        states, width = mdps.num_states, mdps.num_outcomes
        self._is_dense = states > 8 and 4 * width > states
        self._is_fused = not self._is_dense and mdps.num_actions * width <= _FUSED_TERMS
        self._gaps = _merge(world.gaps.astype(dtype))  # [H, G, A]
        successors, probabilities = _merge(mdps.next_states), _merge(mdps.probabilities)
        if self._is_dense:
            dense = jnp.zeros((*successors.shape[:-1], states))
            probabilities = dense.at[
                *jnp.indices(successors.shape, sparse=True)[:-1], successors
            ].add(probabilities)
        own_mdp = jnp.arange(successors.shape[1], dtype=jnp.uint32) % self._tile.mdps
        self._successors = (
            successors.astype(jnp.uint32) * self._tile.mdps + own_mdp[None, :, None, None]
        )
        self._probabilities = probabilities.astype(dtype)  # [T, G, A, W], or [T, G, A, S] if dense

    def losses(self, policies: Array, *, every_step: bool = False) -> Array:
        """W_0 `[G, P]`, or W `[H, G, P]`, of actions `[H, G, P]` or probabilities `[H, A, G, P]`."""
        stationary = len(self._probabilities) == 1
        tables = self._successors, self._probabilities

        def back(following: Array, layer: Any) -> tuple[Array, Array | None]:
            policy, gaps, outcomes = layer
            successors, probabilities = [t[0] for t in tables] if stationary else outcomes
            losses = self._backup(policy, gaps, successors, probabilities, following)
            return losses, losses if every_step else None

        def sweep() -> Any:
            end = jnp.zeros(policies.shape[-2:], self._dtype)
            layers = policies, self._gaps, None if stationary else tables
            return lax.scan(back, end, layers, reverse=True)[every_step]

        return jnp.asarray(self._tile.kernel(sweep) if self._is_fused else sweep())

    def _backup(
        self, policy: Array, gaps: Array, successors: Array, probabilities: Array, following: Array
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
        rows = probabilities.reshape(states, mdps, actions, states)
        columns = following.reshape(states, mdps, -1)
        table = gaps.reshape(states, mdps, actions, 1)
        if states <= _UNROLLED_STATES:
            for y in range(states):
                table = table + rows[..., y, None] * columns[y][None, :, None]
        else:  # a GPU would round the factors to TF32 at any lower precision
            table = table + jnp.einsum("xmay,ymp->xmap", rows, columns, precision="highest")
        return table.reshape(states * mdps, actions, -1)


def _sparse(gaps: Array, successors: Array, probabilities: Array, following: Array) -> Array:
    def add(j: Any, total: Array) -> Array:
        return total + probabilities[..., j, None] * xla.take(following, successors[..., j])

    start = jnp.broadcast_to(gaps[..., None], (*gaps.shape, following.shape[-1]))
    return xla.fold(successors.shape[-1], add, start)


def _choose(policy: Array, loss_of: Any, actions: int) -> Array:
    def include(action: Any, losses: Array) -> Array:
        if policy.ndim == 3:
            return jnp.asarray(losses + policy[action].astype(losses.dtype) * loss_of(action))
        return jnp.where(policy == jnp.asarray(action, policy.dtype), loss_of(action), losses)

    return xla.fold(actions, include, loss_of(0) * (0 if policy.ndim == 3 else 1))


def _merge(table: Array) -> Array:
    """`[M, T, S, ...]` as `[T, S · M, ...]`."""
    return jnp.moveaxis(table, 0, 2).reshape(table.shape[1], -1, *table.shape[3:])


class Backlog(NamedTuple):
    """A block of episodes that await evaluation, and the last block's results."""

    policies: Array  # [H, (A,) G, B, L]
    starts: Array  # [B, N]
    losses: Array  # [G, B · L]
    last_slot: Array  # the slot in `losses` of the latest policy evaluated
    last_episode: Array  # the episode in which that policy was played


class BlockRegret:
    """Regret for a block of episodes at a time: wide vectors from few runs, and few launches."""

    def __init__(self, world: World) -> None:
        self._tile, self._evaluator = world.tile, Evaluator(world, jnp.float32)

    def empty(self, policy: Array) -> Backlog:
        tile, slot = self._tile, self._as_slot(policy)
        return Backlog(
            jnp.zeros((*slot.shape[:-2], tile.block, tile.lanes), slot.dtype),
            jnp.zeros((tile.block, tile.runs), jnp.uint32),
            jnp.zeros((slot.shape[-3], tile.block * tile.lanes), jnp.float32),
            jnp.uint32(0),
            jnp.int32(0),
        )

    def add(self, backlog: Backlog, slot: Array, policy: Array, start: Array) -> Backlog:
        update = lax.dynamic_update_slice_in_dim
        return backlog._replace(
            policies=update(
                backlog.policies, self._as_slot(policy), slot, backlog.policies.ndim - 2
            ),
            starts=update(backlog.starts, start[None], slot, 0),
        )

    def settle(
        self, backlog: Backlog, count: Array, episode: Array, last_change: Array
    ) -> tuple[Backlog, Array]:
        """The regret `[B, N]` of the block's `count` episodes, the last of which is `episode`.

        If no policy has changed since the last evaluation, that one serves again.
        """
        tile, is_stale = self._tile, last_change >= backlog.last_episode
        policies = backlog.policies.reshape(*backlog.policies.shape[:-2], -1)

        def evaluate(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            return carry[0], self._evaluator.losses(carry[0])

        _, losses = xla.when(is_stale, evaluate, (policies, backlog.losses))
        slots = jnp.arange(tile.block, dtype=jnp.uint32)[:, None]
        run = tile.run_index()[None]
        state = backlog.starts * tile.mdps + run // tile.lanes
        column = jnp.where(is_stale, slots, backlog.last_slot) * tile.lanes + run % tile.lanes
        terms = xla.take(losses.ravel(), state * losses.shape[1] + column).astype(float)
        settled = backlog._replace(
            losses=losses,
            last_slot=jnp.where(is_stale, count - 1, backlog.last_slot),
            last_episode=jnp.where(is_stale, episode, backlog.last_episode),
        )
        return settled, jnp.where(slots < count, terms, 0)

    def _as_slot(self, policy: Array) -> Array:
        narrow = policy.astype(jnp.float32) if policy.ndim == 4 else policy
        return narrow.reshape(*policy.shape[:-2], -1, 1, self._tile.lanes)
