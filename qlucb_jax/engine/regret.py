"""Regret, from the policies of a block of episodes evaluated together."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax.engine import xla
from qlucb_jax.engine.evaluation import Evaluator
from qlucb_jax.engine.forward import ForwardEvaluator
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.world import World


class Backlog(NamedTuple):
    """A block of episodes that await evaluation, and the last block's results."""

    policies: Policies  # with the axes [G, B, L] in place of [S, N]
    starts: Array  # [B, N]
    losses: Array  # [G or M, B · L]
    last_slot: Array  # the slot in `losses` of the latest policy evaluated
    last_episode: Array  # the episode in which that policy was played


class BlockRegret:
    """Regret for a block of episodes at a time: wide vectors from few runs, and few launches."""

    def __init__(self, world: World, uses_own_start: bool) -> None:
        self._tile = world.tile
        self._backward = Evaluator(world, jnp.float32)
        self._forward: ForwardEvaluator | None = None
        self._rows: Array | None = None
        starts = world.mdps.start_states
        # With one start, the first step needs only that state's row.
        if uses_own_start and starts.shape[1] == 1 and world.mdps.tail is None:
            self._rows = starts[:, 0] * len(starts) + jnp.arange(len(starts))
            if ForwardEvaluator.is_faster(world.mdps):
                self._forward = ForwardEvaluator(world)

    def empty(self, policies: Policies) -> Backlog:
        tile = self._tile
        rows = tile.mdps * (tile.problem.num_states if self._rows is None else 1)
        return Backlog(
            policies=self._as_slot(policies).map(
                lambda slot: jnp.zeros((*slot.shape[:-2], tile.block, tile.lanes), slot.dtype)
            ),
            starts=jnp.zeros((tile.block, tile.runs), jnp.uint32),
            losses=jnp.zeros((rows, tile.block * tile.lanes), jnp.float32),
            last_slot=jnp.uint32(0),
            last_episode=jnp.int32(0),
        )

    def add(self, backlog: Backlog, slot: Array, policies: Policies, start: Array) -> Backlog:
        update = lax.dynamic_update_slice_in_dim
        new = self._as_slot(policies).table
        return backlog._replace(
            policies=backlog.policies.map(lambda table: update(table, new, slot, table.ndim - 2)),
            starts=update(backlog.starts, start[None], slot, 0),
        )

    def settle(
        self, backlog: Backlog, count: Array, episode: Array, last_change: Array
    ) -> tuple[Backlog, Array]:
        """The regret `[B, N]` of the block's `count` episodes, the last of which is `episode`.

        If no policy has changed since the last evaluation, that one serves again.
        """
        tile = self._tile
        is_stale = last_change >= backlog.last_episode
        policies = backlog.policies.map(lambda table: table.reshape(*table.shape[:-2], -1))
        losses = xla.when(is_stale, lambda _: self._evaluate(policies), backlog.losses)
        slots = jnp.arange(tile.block, dtype=jnp.uint32)[:, None]
        terms = self._terms(losses, backlog.starts, jnp.where(is_stale, slots, backlog.last_slot))
        settled = backlog._replace(
            losses=losses,
            last_slot=jnp.where(is_stale, count - 1, backlog.last_slot),
            last_episode=jnp.where(is_stale, episode, backlog.last_episode),
        )
        return settled, jnp.where(slots < count, terms, 0)

    def _evaluate(self, policies: Policies) -> Array:
        if self._forward is None or self._rows is None or policies.is_stochastic:
            return self._backward.at_first_step(policies, self._rows)
        return self._forward.at_first_step(policies.table, self._rows)

    def _terms(self, losses: Array, starts: Array, slots: Array) -> Array:
        """Each episode's loss `[B, N]`, from the evaluation in its one of `slots`."""
        tile = self._tile
        run = tile.run_index()
        if self._rows is not None and tile.block == 1:
            return losses.reshape(1, -1).astype(float)
        row = (starts * tile.mdps if self._rows is None else 0) + run // tile.lanes
        index = (row * tile.block + slots) * tile.lanes + run % tile.lanes
        return xla.take(losses.ravel(), index).astype(float)

    def _as_slot(self, policies: Policies) -> Policies:
        lanes = self._tile.lanes
        return policies.narrowed().map(lambda table: table.reshape(*table.shape[:-2], -1, 1, lanes))
