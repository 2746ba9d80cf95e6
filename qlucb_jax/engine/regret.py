"""Regret, from the policies of a block of episodes.

Where policies change often, a block's are kept and evaluated together, in wide vectors. Where they
change little, `lazy_blocks` takes over.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax.engine import xla
from qlucb_jax.engine.evaluation import Evaluator
from qlucb_jax.engine.forward import ForwardEvaluator
from qlucb_jax.engine.lazy_blocks import LazyBlock, LazyBlocks
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.world import World


class Backlog(NamedTuple):
    """A block of episodes that await evaluation, and the last block's results."""

    policies: Policies | None  # flattened. A block of one episode is evaluated as it stands
    starts: Array  # [B, N]
    losses: Array  # [G or M, B · L]
    last_slot: Array  # the slot in `losses` of the latest policy evaluated
    is_stale: Array  # whether any policy has changed since that one
    was_changed: Array  # whether any changed since the latest was taken in
    lazy: LazyBlock | None


class BlockRegret:
    def __init__(
        self, world: World, *, is_stochastic: bool, has_own_start: bool, is_planner: bool
    ) -> None:
        mdps = world.mdps
        self._tile = tile = world.tile
        self._keeps_policies = tile.block > 1 or tile.in_one_kernel
        # Among a GPU's many runs, or a planner's many states, something always changes.
        self._skips = tile.on_cpu and not is_planner
        self._lazy = LazyBlocks(world, self._keeps_policies) if tile.evaluates_lazily else None
        self._rows: Array | None = None
        # With one start, the first step needs only that state's row.
        if has_own_start and mdps.start_states.shape[1] == 1 and mdps.tail is None:
            self._rows = mdps.start_states[:, 0] * tile.mdps + jnp.arange(tile.mdps)
        outside = dataclasses.replace(tile, in_one_kernel=False)  # where blocks are evaluated
        self._forward: ForwardEvaluator | None = None
        if not is_stochastic and ForwardEvaluator.is_faster(mdps):
            self._forward = ForwardEvaluator(world, outside)
        else:
            self._backward = Evaluator(world, outside, jnp.float32)
        if self._forward is not None and self._rows is None:
            self._skips = False  # its results are for the starts that were drawn
        self._is_one_row = self._forward is not None or self._rows is not None

    def empty(self, policies: Policies) -> Backlog:
        tile = self._tile
        rows = tile.mdps * (1 if self._is_one_row else tile.problem.num_states)
        return Backlog(
            policies=policies.narrowed().map(self._no_policies) if self._keeps_policies else None,
            starts=jnp.zeros((tile.block, tile.runs), jnp.uint32),
            losses=jnp.zeros((rows, tile.block * tile.lanes), jnp.float32),
            last_slot=jnp.uint32(0),
            is_stale=jnp.bool_(True),
            was_changed=jnp.bool_(False),
            lazy=None if self._lazy is None else self._lazy.empty(),
        )

    def add(self, backlog: Backlog, slot: Array, policies: Policies, start: Array) -> Backlog:
        """Take in the policies that are about to be played."""
        backlog = backlog._replace(
            starts=xla.set_item(backlog.starts, slot, start),
            is_stale=backlog.is_stale | backlog.was_changed,
            was_changed=jnp.bool_(False),
        )
        if self._lazy is not None and backlog.lazy is not None:
            backlog = backlog._replace(
                lazy=self._lazy.add(backlog.lazy, slot, policies.table, start)
            )
        if backlog.policies is None:
            by_mdp = policies.map(lambda x: x.reshape(*x.shape[:-2], -1, self._tile.lanes))
            return self._evaluated(backlog, by_mdp.narrowed)

        def keep(kept: Policies) -> Policies:
            new = policies.narrowed().table.reshape(-1, self._tile.lanes)
            return kept.map(
                lambda table: lax.dynamic_update_slice_in_dim(
                    table, new, slot * self._tile.lanes, 1, allow_negative_indices=False
                )
            )

        if backlog.lazy is None:
            return backlog._replace(policies=keep(backlog.policies))
        return backlog._replace(policies=xla.when(~backlog.lazy.is_lazy, keep, backlog.policies))

    def _no_policies(self, table: Array) -> Array:
        return jnp.zeros(
            (table.size // self._tile.lanes, self._tile.block * self._tile.lanes), table.dtype
        )

    def _side_by_side(self, kept: Policies) -> Policies:
        tile = self._tile
        shape = (
            tile.problem.horizon,
            *[tile.problem.num_actions] * kept.is_stochastic,
            -1,
            tile.block * tile.lanes,
        )
        return kept.map(lambda x: x.reshape(shape))

    def _is_due(self, backlog: Backlog) -> Array:
        if not self._skips:
            return jnp.bool_(True)
        if backlog.lazy is None:
            return backlog.is_stale
        return backlog.is_stale & ~backlog.lazy.is_lazy

    def _evaluated(self, backlog: Backlog, policies: Callable[[], Policies]) -> Backlog:
        """Evaluate the policies, with the axes [G, B · L], if that is due."""
        tile = self._tile

        def evaluate(_: Array) -> Array:
            if self._forward is None:
                return self._backward.at_first_step(policies(), self._rows)
            starts = backlog.starts.reshape(tile.block, tile.mdps, tile.lanes).swapaxes(0, 1)
            return self._forward.at_first_step(policies().table, starts.reshape(tile.mdps, -1))

        if not self._skips:
            return backlog._replace(losses=evaluate(backlog.losses))
        return backlog._replace(losses=xla.when(self._is_due(backlog), evaluate, backlog.losses))

    def note(self, backlog: Backlog, changed: Array) -> Backlog:
        """Note which entries `[H, ..., N]` of the policies have changed."""
        lazy = backlog.lazy
        if self._lazy is not None and lazy is not None:
            lazy, has_changed = self._lazy.note(lazy, changed)
        else:
            has_changed = changed.any() if self._skips else jnp.bool_(True)
        return backlog._replace(was_changed=backlog.was_changed | has_changed, lazy=lazy)

    def settle(self, backlog: Backlog, count: Array) -> tuple[Backlog, Array]:
        """The regret `[B, N]` of the block's `count` episodes.

        If no policy has changed since the last evaluation, that one serves again.
        """
        tile = self._tile
        lazy = backlog.lazy
        is_due = self._is_due(backlog)
        if (kept := backlog.policies) is not None:
            backlog = self._evaluated(backlog, lambda: self._side_by_side(kept))
        slots = jnp.arange(tile.block, dtype=jnp.uint32)[:, None]
        terms = self._terms(
            backlog.losses, backlog.starts, jnp.where(is_due, slots, backlog.last_slot)
        )
        if self._lazy is not None and lazy is not None:
            terms = jnp.where(lazy.is_lazy, lazy.terms, terms)
            lazy = self._lazy.following(lazy, count)
        settled = backlog._replace(
            last_slot=jnp.where(is_due, count - 1, backlog.last_slot),
            is_stale=backlog.is_stale & ~is_due,
            lazy=lazy,
        )
        return settled, jnp.where(slots < count, terms.astype(float), 0)

    def _terms(self, losses: Array, starts: Array, slots: Array) -> Array:
        """Each episode's loss `[B, N]`, from the evaluation in its one of `slots`."""
        tile = self._tile
        run = tile.run_index()
        if self._is_one_row and tile.block == 1:
            return losses.reshape(1, -1)
        row = (0 if self._is_one_row else starts * tile.mdps) + run // tile.lanes
        index = (row * tile.block + slots) * tile.lanes + run % tile.lanes
        return xla.take(losses.ravel(), index)
