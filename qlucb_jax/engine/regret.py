"""Regret, from the policies of a block of episodes evaluated together."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax.engine import xla
from qlucb_jax.engine.evaluation import Evaluator
from qlucb_jax.engine.forward import ForwardEvaluator
from qlucb_jax.engine.world import World


class Backlog(NamedTuple):
    """A block of episodes that await evaluation, and the last block's results."""

    policies: Array  # [H, (A,) G, B, L]
    starts: Array  # [B, N]
    losses: Array  # [G or M, B · L]
    last_slot: Array  # the slot in `losses` of the latest policy evaluated
    last_episode: Array  # the episode in which that policy was played


class BlockRegret:
    """Regret for a block of episodes at a time: wide vectors from few runs, and few launches."""

    def __init__(self, world: World, uses_own_start: bool) -> None:
        self._tile = world.tile
        self._backward, self._forward = Evaluator(world, jnp.float32), None
        starts, self._rows = world.mdps.start_states, None
        if uses_own_start and starts.shape[1] == 1:  # then the first step needs one state
            self._rows = starts[:, 0] * len(starts) + jnp.arange(len(starts))
            if ForwardEvaluator.is_faster(world.mdps):
                self._forward = ForwardEvaluator(world)

    def empty(self, policy: Array) -> Backlog:
        tile, slot = self._tile, self._as_slot(policy)
        rows = slot.shape[-3] if self._rows is None else tile.mdps
        return Backlog(
            jnp.zeros((*slot.shape[:-2], tile.block, tile.lanes), slot.dtype),
            jnp.zeros((tile.block, tile.runs), jnp.uint32),
            jnp.zeros((rows, tile.block * tile.lanes), jnp.float32),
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

        evaluator: Any = self._forward if self._forward and policies.ndim == 3 else self._backward
        losses = xla.when(
            is_stale, lambda _: evaluator.at_first_step(policies, self._rows), backlog.losses
        )
        slots = jnp.arange(tile.block, dtype=jnp.uint32)[:, None]
        terms = self._terms(losses, backlog.starts, jnp.where(is_stale, slots, backlog.last_slot))
        settled = backlog._replace(
            losses=losses,
            last_slot=jnp.where(is_stale, count - 1, backlog.last_slot),
            last_episode=jnp.where(is_stale, episode, backlog.last_episode),
        )
        return settled, jnp.where(slots < count, terms, 0)

    def _terms(self, losses: Array, starts: Array, slots: Array) -> Array:
        """Each episode's loss `[B, N]`, from the evaluation in its one of `slots`."""
        tile, run = self._tile, self._tile.run_index()
        if self._rows is not None and tile.block == 1:
            return losses.reshape(1, -1).astype(float)
        row = (starts * tile.mdps if self._rows is None else 0) + run // tile.lanes
        index = (row * tile.block + slots) * tile.lanes + run % tile.lanes
        return xla.take(losses.ravel(), index).astype(float)

    def _as_slot(self, policy: Array) -> Array:
        narrow = policy.astype(jnp.float32) if policy.ndim == 4 else policy
        return narrow.reshape(*policy.shape[:-2], -1, 1, self._tile.lanes)
