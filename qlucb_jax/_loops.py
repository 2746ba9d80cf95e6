"""Loops over short axes, unrolled: XLA's own reductions along them are not vectorised."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

T = TypeVar("T")

_LONGEST_UNROLLED = 64  # beyond this, compiling would take longer than running


def fold(count: int, body: Callable[[Any, T], T], state: T) -> T:
    """Apply `body(i, state)` for each i below `count`."""
    if count > _LONGEST_UNROLLED:
        looped: T = lax.fori_loop(np.uint32(0), np.uint32(count), body, state, unroll=16)
        return looped
    for i in range(count):
        state = body(i, state)
    return state


def row_max(table: Array) -> Array:
    return fold(table.shape[-1], lambda i, top: jnp.maximum(top, table[..., i]), table[..., 0])


def row_sum(table: Array) -> Array:
    zeros = jnp.zeros_like(table[..., 0])
    return fold(table.shape[-1], lambda i, total: total + table[..., i], zeros)
