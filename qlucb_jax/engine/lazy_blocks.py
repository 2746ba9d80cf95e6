"""Decide, block by block, whether lazy evaluation is the faster way, and if so apply it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from qlucb_jax._loops import row_max
from qlucb_jax.engine import xla
from qlucb_jax.engine.forward import VECTOR, backward_nanoseconds
from qlucb_jax.engine.lazy import Cache, LazyEvaluator
from qlucb_jax.engine.world import World

_CACHE_LINE = 64  # bytes, and so actions


class LazyBlock(NamedTuple):
    cache: Cache
    terms: Array  # [B, N]: each episode's regret, if `is_lazy`
    is_lazy: Array  # whether this block is evaluated lazily
    steps: Array  # [N]: those that lazy evaluation takes, or would take, for this block


class LazyBlocks:
    """Each block takes the way that would have been the faster for the last."""

    def __init__(self, world: World, keeps_policies: bool) -> None:
        self._tile = tile = world.tile
        self._evaluator = LazyEvaluator(world)
        self._keeps_policies = keeps_policies

        # The nanoseconds that each way was measured to take for one state of a policy.
        keeping = 0.03 + 0.5 / tile.lanes if keeps_policies else 0
        vectors = backward_nanoseconds(world.mdps) * max(VECTOR / (tile.block * tile.lanes), 1)
        striding = 1 + min(tile.runs / _CACHE_LINE, 1)  # one run's actions lie that far apart
        lazily = (0.5 + 0.45 * world.mdps.num_outcomes) * striding
        self._break_even_share = (keeping + vectors) / lazily

    def empty(self) -> LazyBlock:
        return LazyBlock(
            cache=self._evaluator.empty(),
            terms=jnp.zeros((self._tile.block, self._tile.runs), jnp.float32),
            is_lazy=jnp.bool_(False),
            steps=jnp.zeros(self._tile.runs, jnp.uint32),
        )

    def add(self, block: LazyBlock, slot: Array, actions: Array, start: Array) -> LazyBlock:
        """In a lazy block, evaluate the policies that are about to be played."""

        def evaluate(carry: tuple[Cache, Array]) -> tuple[Cache, Array]:
            cache, terms = carry
            cache = self._evaluator.evaluate(cache, actions, start)
            return cache, xla.set_item(terms, slot, cache.terms)

        cache, terms = xla.when(block.is_lazy, evaluate, (block.cache, block.terms))
        return block._replace(cache=cache, terms=terms)

    def note(self, block: LazyBlock, changed: Array) -> tuple[LazyBlock, Array]:
        """Note the steps `[H, N]` at which policies have changed, and say whether any has."""
        numbers = jnp.arange(1, len(changed) + 1, dtype=jnp.uint32)[:, None]
        steps = row_max(jnp.where(changed, numbers, 0).T)
        cache = block.cache._replace(stale=jnp.maximum(block.cache.stale, steps))
        return block._replace(cache=cache, steps=block.steps + steps), steps.max() > 0

    def following(self, block: LazyBlock, episodes: Array) -> LazyBlock:
        """The block after one of this many `episodes`."""
        steps = block.steps.sum(dtype=float)
        all_steps = episodes * float(self._tile.runs * self._tile.problem.horizon)
        is_cheaper = steps < self._break_even_share * all_steps
        # With no change and no policies to keep, the other way already costs nothing.
        is_idle = (steps == 0) & ~block.is_lazy & (not self._keeps_policies)
        return block._replace(is_lazy=is_cheaper & ~is_idle, steps=jnp.zeros_like(block.steps))
