"""Everything that leans on how XLA compiles. None of it changes a result."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

T = TypeVar("T")
Options = dict[str, str | int]

ELEMENTWISE = frozenset(
    "abs add and clamp convert_element_type copy cos div eq exp floor ge gt integer_pow is_finite "  # noqa: SIM905
    "le log log1p logistic lt max min mul mulhi ne neg not or pow rem rsqrt select_n shift_left "
    "shift_right_arithmetic shift_right_logical sign sin sqrt square sub tanh xor".split()
)
# JAX's primitives that `as_one_kernel` is known to take. XLA ends the process on some others.
IN_A_KERNEL = ELEMENTWISE | frozenset(
    "argmax argmin broadcast_in_dim clz dynamic_slice gather iota population_count reduce_and "  # noqa: SIM905
    "reduce_max reduce_min reduce_or reduce_sum reshape slice squeeze".split()
)


def compiler_options(platform: str) -> Options:
    if platform != "cpu":
        return {}
    return {
        "xla_disable_hlo_passes": ",".join(
            [
                "cpu-parallel-task-assigner",  # each core has its own tile already
                "cse_barrier_expander",  # it drops barriers before they can stop a fusion
                "small-while-loop-hoisting",  # it fails on a loop that holds a barrier
            ]
        ),
        # The YNNPACK library's reductions are slower than XLA's own along short axes.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        "xla_cpu_prefer_vector_width": 512,
    }


def accepted(options: Options) -> Options:
    """Those of `options` that this version of XLA takes."""

    def is_accepted(name: str) -> bool:
        try:
            jax.jit(lambda: 0, compiler_options={name: options[name]}).lower().compile()
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return {name: value for name, value in options.items() if is_accepted(name)}


def take(table: Array, index: Array) -> Array:
    """`table[index]` for indices known to be in bounds."""
    window = tuple(range(index.ndim, index.ndim + table.ndim - 1))
    numbers = lax.GatherDimensionNumbers(window, (0,), (0,))
    return lax.gather(
        table, index[..., None], numbers, (1, *table.shape[1:]), mode="promise_in_bounds"
    )


def item(tables: T, index: Array) -> T:
    """Each table's entry at one index."""
    read = partial(
        lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False
    )
    entries: T = jax.tree.map(read, tables)
    return entries


def set_item(tables: T, index: Array, entries: T) -> T:
    def write(table: Array, entry: Array) -> Array:
        written: Array = lax.dynamic_update_index_in_dim(
            table, jnp.asarray(entry, table.dtype), index, 0, allow_negative_indices=False
        )
        return written

    written: T = jax.tree.map(write, tables, entries)
    return written


def put(table: Array, index: Array, values: Array) -> Array:
    """`table.at[index].set(values)` for distinct indices known to be in bounds."""
    operation = partial(lax.scatter, mode="promise_in_bounds", unique_indices=True)
    return scatter(operation, table, index, values)


def scatter(operation: Callable[..., Array], table: Array, index: Array, values: Array) -> Array:
    """One of `lax`'s scatters along the first axis, in the form that XLA need not copy into."""
    index = lax.bitcast_convert_type(index, jnp.int32).reshape(-1, 1)
    values = values.reshape(len(index), 1, *table.shape[1:])
    numbers = lax.ScatterDimensionNumbers(tuple(range(1, values.ndim)), (), (0,))
    return operation(table, index, values, numbers)


def when(condition: Array, change: Callable[[T], T], state: T) -> T:
    """`change(state)` if `condition`, else `state`. Unlike `lax.cond`, a loop copies nothing."""
    done: tuple[Array, T] = lax.while_loop(
        lambda carry: carry[0],
        lambda carry: (jnp.bool_(False), change(carry[1])),
        (condition, state),
    )
    return done[1]


def loop_in_one_kernel(count: Array | int, body: Callable[[Array, T], T], carry: T) -> T:
    """`body(i, carry)` for each i below `count`, by `as_one_kernel`."""
    # XLA drops a loop that it knows to run once, and then aborts on the inputs that go unread.
    hidden = lax.optimization_barrier(jnp.uint32(count))
    looped: T = as_one_kernel(partial(lax.fori_loop, np.uint32(0), hidden, body), carry)
    return looped


def as_one_kernel(function: Callable[..., T], *carry: object) -> T:
    """Compile `function(*carry)`, loops and all, into one CPU kernel, which is one dispatch.

    The attributes are those that XLA puts on its own small loops. Such a kernel can hold no
    scatter, product or barrier. It updates `carry` in place, and copies what it closes over.
    """
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*carry)

    def kernel(*leaves: Array) -> tuple[list[Array], Array | int]:
        # XLA aborts on an input that it has simplified away, as it does if S, A or H is 1.
        use_of_inputs = sum(array.ravel()[0].astype(jnp.float32) for array in jaxpr.consts)
        return core.jaxpr_as_fun(jaxpr)(*leaves), use_of_inputs

    (first, *rest), use_of_inputs = jax.jit(kernel)(*jax.tree.leaves(carry))
    first = set_xla_metadata(first, xla_cpu_small_call=True, inlineable=False)
    leaves, _ = lax.optimization_barrier(([first, *rest], use_of_inputs))
    result: T = jax.tree.unflatten(jax.tree.structure(shapes), leaves)
    return result
