"""Reductions along short axes, unrolled: XLA's own are not vectorised there."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

T = TypeVar("T")
Index = int | Array  # an int where the loop is unrolled

_LONGEST_UNROLLED = 64  # beyond this, compiling would take longer than running


def fold(count: int, body: Callable[[Index, T], T], state: T) -> T:
    """Apply `body(i, state)` for each i below `count`."""
    if count > _LONGEST_UNROLLED:
        looped: T = lax.fori_loop(np.uint32(0), np.uint32(count), body, state, unroll=16)
        return looped
    for i in range(count):
        state = body(i, state)
    return state


def row_max(table: Array) -> Array:
    return fold(table.shape[-1], lambda i, top: jnp.maximum(top, table[..., i]), table[..., 0])


def row_argmax(table: Array) -> Array:
    """The first position of the maximum. Unlike `argmax`, it compiles to no branches."""

    def consider(i: Index, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        top, best = carry
        value = table[..., i + 1]
        is_better = value > top
        return jnp.where(is_better, value, top), jnp.where(is_better, jnp.int32(i + 1), best)

    first = table[..., 0], jnp.zeros(table.shape[:-1], jnp.int32)
    return fold(table.shape[-1] - 1, consider, first)[1]


def row_sum(table: Array) -> Array:
    zeros = jnp.zeros_like(table[..., 0])
    return fold(table.shape[-1], lambda i, total: total + table[..., i], zeros)


def first_at_least(table: Array, least: Array) -> Array:
    """The first position along the last axis whose value reaches `least`, or else the last."""
    last = table.shape[-1] - 1

    def consider(i: Index, found: Array) -> Array:
        position = last - 1 - i
        return jnp.where(table[..., position] >= least, jnp.asarray(position, jnp.int32), found)

    return fold(last, consider, jnp.full(table.shape[:-1], last, jnp.int32))


def nth_marked(marks: Array, rank: Array | float) -> Array:
    """The position along the last axis of mark number ⌊rank⌋, from 0. Marks are 0.0 or 1.0."""

    def pass_over(position: Index, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        passed, seen = carry
        seen = seen + marks[..., position]
        return passed + (seen <= rank), seen

    zeros = jnp.zeros(marks.shape[:-1], jnp.int32)
    return fold(marks.shape[-1] - 1, pass_over, (zeros, zeros.astype(float)))[0]
