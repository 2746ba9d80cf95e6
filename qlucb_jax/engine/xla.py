"""Everything that leans on how XLA compiles. None of it changes a result."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

T = TypeVar("T")
Options = dict[str, str | int]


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
    } | eval(__import__("os").environ.get("O", "{}"))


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


def as_one_kernel(function: Callable[[], T]) -> T:
    """Compile `function`, loops and all, into one CPU kernel, saving a dispatch per operation.

    The attributes are those that XLA puts on its own small loops. Such a kernel can hold no
    scatter, product, reduction or barrier.
    """
    inputs = jax.make_jaxpr(function)().consts

    def kernel() -> tuple[T, Array | int]:
        # XLA aborts on an input that it has simplified away, as it does if S, A or H is 1.
        return function(), sum(array.ravel()[0].astype(jnp.float32) for array in inputs)

    result, use_of_inputs = jax.jit(kernel)()
    (first, *rest), structure = jax.tree.flatten(result)
    first = set_xla_metadata(first, xla_cpu_small_call=True, inlineable=False)
    leaves, _ = lax.optimization_barrier(([first, *rest], use_of_inputs))
    whole: T = jax.tree.unflatten(structure, leaves)
    return whole
