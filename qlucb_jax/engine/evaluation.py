"""Exact evaluation of many policies at once.

It computes losses, W = V* − V^π, by W_h = (V* − Q*)_h[π] + P^π W_{h+1}. No term is negative, so
nothing cancels, float32 is accurate to about 1e-6, and an optimal policy loses exactly 0.

The tile's MDPs are treated as one, with G = S · M states, and policies lie along the last axis.
"""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from qlucb_jax import planning
from qlucb_jax._loops import Index, fold
from qlucb_jax.engine import xla
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.tile import Tile
from qlucb_jax.engine.world import World
from qlucb_jax.mdps import MDP

_FUSED_TERMS = 32  # the most actions x outcomes that one fused loop holds in registers
_UNROLLED_STATES = 48  # above this, a dense backup is left to the matrix product


class _Layer(NamedTuple):
    """One step of the merged MDP, or all of its steps on one more axis."""

    gaps: Array  # [G, A]
    successors: Array  # [G, A, W]
    probabilities: Array  # [G, A, W], or [G, A, S] if rows are dense


class _Tail(NamedTuple):
    """The tails of the merged MDP. Every field is `[M · E]`."""

    layers: Array
    states: Array
    actions: Array
    successors: Array
    probabilities: Array


class Evaluator:
    """Policies here have the axes `[G, P]` in place of `[S, N]`."""

    def __init__(self, world: World, tile: Tile, dtype: DTypeLike) -> None:
        mdps = world.mdps
        self._tile = tile
        self._dtype = dtype
        self._is_dense = planning.has_wide_rows(mdps)
        self._tail = None if mdps.tail is None else _merged_tail(mdps, dtype)
        is_small = mdps.num_actions * mdps.num_outcomes <= _FUSED_TERMS
        self._is_fused = is_small and not self._is_dense and self._tail is None
        successors = merge(mdps.next_states).astype(jnp.uint32)
        own_mdp = jnp.arange(successors.shape[1], dtype=jnp.uint32) % self._tile.mdps
        rows = planning.transition_matrix(mdps, jnp) if self._is_dense else mdps.probabilities
        self._layers = _Layer(
            gaps=merge(world.gaps.astype(dtype)),
            successors=successors * self._tile.mdps + own_mdp[None, :, None, None],
            probabilities=merge(rows).astype(dtype),
        )

    def at_every_step(self, policies: Policies) -> Array:
        """W `[H, G, P]`."""

        def back(following: Array, step: Array) -> tuple[Array, Array]:
            losses = self._backup(following, step, *self._layer(policies, step))
            return losses, losses

        end = jnp.zeros(policies.table.shape[-2:], self._dtype)
        steps = jnp.arange(self._tile.problem.horizon, dtype=jnp.uint32)
        return self._loop(lambda: lax.scan(back, end, steps, reverse=True)[1])

    def at_first_step(self, policies: Policies, rows: Array | None = None) -> Array:
        """W_0 `[G, P]`, or only its `rows`, which hold the same number of states for each MDP."""
        chex.assert_axis_dimension(policies.table, -2, self._layers.gaps.shape[1])
        last = self._tile.problem.horizon - 1
        policy, layer = self._layer(policies, last)
        losses = policy.average(
            lambda action: jnp.broadcast_to(layer.gaps[:, action, None], policy.table.shape[-2:]),
            self._tile.problem.num_actions,
        )
        if last == 0:
            return losses if rows is None else losses[rows]

        def back(i: Array, following: Array) -> Array:
            return self._backup(following, last - i, *self._layer(policies, last - i))

        end = last + (rows is None)
        if end > 1:
            losses = self._loop(lambda: lax.fori_loop(jnp.uint32(1), jnp.uint32(end), back, losses))
        if rows is None:
            return losses
        policy, layer = self._layer(policies, 0)
        policy = policy.map(lambda table: table[..., rows, :])
        return self._backup(losses, 0, policy, _Layer(*(table[rows] for table in layer)))

    def _layer(self, policies: Policies, step: Index) -> tuple[Policies, _Layer]:
        found: tuple[Policies, _Layer] = jax.tree.map(
            lambda table: table[step if len(table) > 1 else 0], (policies, self._layers)
        )
        return found

    def _loop(self, loop: Callable[[], Array]) -> Array:
        return self._tile.kernel(loop) if self._is_fused else loop()

    def _backup(self, following: Array, step: Index, policy: Policies, layer: _Layer) -> Array:
        actions = self._tile.problem.num_actions
        if self._is_fused:
            by_action = [
                _sparse(_Layer(*(table[:, action] for table in layer)), following)
                for action in range(actions)
            ]
            return policy.average(lambda action: by_action[int(action)], actions)
        if self._is_dense:
            table = self._dense(layer.gaps, layer.probabilities, following)
        else:
            table = _sparse(layer, following)
        if (tail := self._tail) is not None:
            is_here = tail.layers == (0 if self._tile.problem.stationary else step)
            terms = (is_here * tail.probabilities)[:, None] * xla.take(following, tail.successors)
            table = table.at[tail.states, tail.actions].add(terms)
        table = self._tile.apart(table)
        return policy.average(lambda action: table[:, action], actions)

    def _dense(self, gaps: Array, probabilities: Array, following: Array) -> Array:
        """The loss `[G, A, P]` of each action, from probabilities `[G, A, S]`."""
        _, actions, states = probabilities.shape
        mdps = self._tile.mdps
        rows = probabilities.reshape(-1, mdps, actions, states)
        columns = following.reshape(states, mdps, -1)
        table = gaps.reshape(-1, mdps, actions, 1)
        if states <= _UNROLLED_STATES:
            for y in range(states):
                table = table + rows[..., y, None] * columns[y][None, :, None]
        else:  # a GPU would round the factors to TF32 at any lower precision
            table = table + jnp.einsum("xmay,ymp->xmap", rows, columns, precision="highest")
        return table.reshape(len(gaps), actions, -1)


def _sparse(layer: _Layer, following: Array) -> Array:
    def add(outcome: Index, total: Array) -> Array:
        ahead = xla.take(following, layer.successors[..., outcome])
        return total + layer.probabilities[..., outcome, None] * ahead

    start = jnp.broadcast_to(layer.gaps[..., None], (*layer.gaps.shape, following.shape[-1]))
    return fold(layer.successors.shape[-1], add, start)


def _merged_tail(mdps: MDP, dtype: DTypeLike) -> _Tail:
    assert mdps.tail is not None
    layers, states, actions = jnp.unravel_index(mdps.tail.cells, mdps.rewards.shape[1:4])
    count = len(layers)
    mdp = jnp.arange(count)[:, None]
    tail = _Tail(
        layers=layers,
        states=states * count + mdp,
        actions=actions,
        successors=mdps.tail.next_states * count + mdp,
        probabilities=mdps.tail.probabilities.astype(dtype),
    )
    return _Tail(*map(jnp.ravel, tail))


def merge(table: Array) -> Array:
    """`[M, T, S, ...]` as `[T, S · M, ...]`."""
    return jnp.moveaxis(table, 0, 2).reshape(table.shape[1], -1, *table.shape[3:])
