"""What a planner has seen: counts of transitions and rewards, and means under them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from qlucb_jax._loops import Index, fold


class Model(NamedTuple):
    """Counts for each of C = S · A cells, numbered x · A + a. T is 1 if pooled, and H if not.

    Each cell counts its next states in W slots. In a simulation of a sparse MDP, those are the
    cell's possible outcomes. A rule should treat a slot whose count is 0 as if it did not exist.
    """

    counts: Array  # [T, W, C]
    successors: Array | None  # [1 or T, W, C]: each slot's next state; None if slot y is state y
    reward_sums: Array  # [T, C]
    visits: Array  # [T, C]
    end_values: Array | None  # [H]: the value after a step that ends the episode, if one can
    num_states: int

    @property
    def n(self) -> Array:
        """The visits, as floats."""
        return self.visits.astype(float)

    def inverse_root(self, step: Array) -> Array:
        """1/√max(n, 1) `[C]`. Means and bonuses use its square, since a division costs more."""
        return lax.rsqrt(jnp.maximum(at(self.visits, step), 1).astype(float))

    @property
    def moves(self) -> Array:
        """How often each next state followed, as `[T, S, C]`. For a large MDP, prefer `expect`."""
        return by_next_state(self.counts, self.successors, self.num_states)

    def mean_rewards(self, step: Array | None = None) -> Array:
        """As `[T, C]`, or `[C]` for one step."""
        if step is None:
            return self.reward_sums / jnp.maximum(self.n, 1)
        return at(self.reward_sums, step) * self.inverse_root(step) ** 2

    def endings(self) -> Array:
        """How often the episode ended at each cell, as `[T, C]`."""
        return self.n - self.counts.sum(1)

    def expect(
        self,
        step: Array,
        values: Array,
        unseen: ArrayLike | None = None,
        *,
        of: Callable[[Array], Array] = lambda value: value,
        ended: ArrayLike | None = None,
    ) -> Array:
        """The mean `[C]` of `of(values[y])` under P̂, for values `[S]` or `[S, C]`.

        A cell never tried gets `unseen`, by default the mean of `values`. The end of an episode
        has the value `ended`, by default its own.
        """
        total = self.weighted_sum(step, lambda slot: at(self.counts, step, slot), values, of)
        if self.end_values is not None:
            end_value = self.end_values[step] if ended is None else jnp.asarray(ended)
            total += at(self.endings(), step) * of(end_value)
        if unseen is None:
            unseen = values.mean(0)
        return jnp.where(at(self.visits, step) > 0, total * self.inverse_root(step) ** 2, unseen)

    def expect_each_step(self, values: Array) -> Array:
        """`expect` for all steps at once: `[H, C]`, from values `[H, S]`."""
        tables = self._replace(num_states=None)  # type: ignore[arg-type]
        layers = jax.tree.map(lambda table: table[:, None] if len(table) > 1 else table, tables)
        axes: Any = jax.tree.map(lambda table: 0 if len(table) > 1 else None, tables)
        return jax.vmap(Model.expect, (axes, None, 0))(layers, jnp.uint32(0), values)

    def weighted_sum(
        self,
        step: Array,
        weights: Callable[[Index], Array],
        values: Array,
        of: Callable[[Array], Array] = lambda value: value,
    ) -> Array:
        """Σ weights(slot) · of(the value of the slot's next state), as `[C]`."""
        _, slots, cells = self.counts.shape

        def add(slot: Index, total: Array) -> Array:
            if self.successors is None:
                value = values[slot]
            else:
                index = (at(self.successors, step, slot), jnp.arange(cells))[: values.ndim]
                value = values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
            return total + weights(slot).astype(float) * of(value)

        return fold(slots, add, jnp.zeros(cells))


def by_next_state(counts: Array, successors: Array | None, num_states: int) -> Array:
    """Counts `[T, W, C]` as `[T, S, C]`."""
    if successors is None:
        return counts
    layers, _, cells = counts.shape
    places = jnp.arange(layers)[:, None, None], successors, jnp.arange(cells)
    return jnp.zeros((layers, num_states, cells), jnp.int32).at[places].add(counts)


def at(table: Array, step: Array, *index: Index) -> Array:
    """The layer of `[T, ...]` that serves `step`, or its part at `index`."""
    return table[step if len(table) > 1 else 0, *index]
