"""A `vmap` that keeps the runs on the last axis, where they fill a CPU's vectors.

`jax.vmap` moves its axis to the front at most operations. This follows a function's trace, adds a
last axis to each operation that it knows, and leaves the others to `jax.vmap`. A value has runs if
it has one axis more than its variable in the trace.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

from qlucb_jax.engine import xla
from qlucb_jax.engine.xla import ELEMENTWISE
from qlucb_jax.identity.computation import body_of

T = TypeVar("T")
Jaxpr = Any  # its classes differ between versions of JAX

# Their parameters name leading axes only, and so hold with one more at the end.
_AXIS_BLIND = frozenset(
    "argmax argmin concatenate cummax cumsum reduce_and reduce_max reduce_min reduce_or "  # noqa: SIM905
    "reduce_sum rev squeeze".split()
)
FLAT = ("log_gamma", "gamma")  # these fill vectors with one run's draws, so runs go first
_PARTS = ("slice", "dynamic_slice", "gather")
_VIEWS = ("reshape", "squeeze", "broadcast_in_dim", "transpose")


def map_runs(
    function: Callable[..., T],
    runs: int,
    per_run: object,
    shared: object = None,
    *,
    in_kernel: bool = False,
) -> T:
    """`function(per_run, shared)` for each run, which is the last axis of `per_run` and results.

    Inside one kernel, it sets no barrier to have a value stored, since a kernel can hold none.
    """
    one_run = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), per_run)
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(one_run, shared)
    mapper = _Mapper(runs, stores=not in_kernel)
    results = mapper.evaluate(jaxpr, jax.tree.leaves((per_run, shared)))
    mapped: T = jax.tree.unflatten(
        jax.tree.structure(shapes), map(mapper.widen, results, jax.tree.leaves(shapes))
    )
    return mapped


class _Mapper:
    def __init__(self, runs: int, stores: bool) -> None:
        self._runs = runs
        self._stores = stores

    def evaluate(self, closed: Jaxpr, inputs: Sequence[Array]) -> list[Array]:
        jaxpr: Jaxpr = getattr(closed, "jaxpr", closed)
        constants = getattr(closed, "consts", ())
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))
        stored = _worth_storing(jaxpr) if self._stores else set()

        def read(atom: Any) -> Any:
            return atom.val if isinstance(atom, core.Literal) else values[atom]

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(read, equation.invars)))
            results = results if isinstance(results, list | tuple) else [results]
            for variable, result in zip(equation.outvars, results, strict=True):
                is_stored = id(variable) in stored and _has_runs(result, variable.aval)
                values[variable] = lax.optimization_barrier(result) if is_stored else result
        return list(map(read, jaxpr.outvars))

    def widen(self, value: Array, one_run: Any, shape: tuple[int, ...] | None = None) -> Array:
        """`value` with runs, and with its other axes broadcast to `shape`."""
        shape = (*(one_run.shape if shape is None else shape), self._runs)
        value = value if hasattr(value, "shape") else jnp.asarray(value, one_run.dtype)
        kept = list(range(one_run.ndim)) + [len(shape) - 1] * _has_runs(value, one_run)
        return lax.broadcast_in_dim(value, shape, kept)

    def _apply(self, equation: Any, operands: list[Array]) -> Any:
        name = equation.primitive.name
        avals = [atom.aval for atom in equation.invars]
        has_runs = list(map(_has_runs, operands, avals))

        def bind(*operands: Array) -> Any:
            return equation.primitive.bind(*operands, **equation.params)

        if equation.params.get("name") in FLAT and any(has_runs):
            return _runs_first(bind, operands, has_runs)
        if (body := body_of(equation)) is not None:
            return self.evaluate(body, operands)
        if not any(has_runs) or name == "optimization_barrier":
            return bind(*operands)
        if name in ELEMENTWISE:
            shape = equation.outvars[0].aval.shape
            return bind(
                *(self.widen(x, aval, shape) for x, aval in zip(operands, avals, strict=True))
            )
        if name in _AXIS_BLIND:
            return bind(*map(self.widen, operands, avals))
        if rule := getattr(self, f"_{name.replace('-', '_')}_rule", None):
            with contextlib.suppress(NotImplementedError, KeyError):  # JAX may rename a parameter
                return rule(equation, *operands)
        return jax.vmap(bind, [-1 if has else None for has in has_runs], -1)(*operands)

    def _broadcast_in_dim_rule(self, equation: Any, x: Array) -> Array:
        shape = equation.params["shape"]
        kept = (*equation.params["broadcast_dimensions"], len(shape))
        return lax.broadcast_in_dim(x, (*shape, self._runs), kept)

    def _reshape_rule(self, equation: Any, x: Array) -> Array:
        _require(equation.params["dimensions"] is None)
        return x.reshape(*equation.params["new_sizes"], self._runs)

    def _transpose_rule(self, equation: Any, x: Array) -> Array:
        return x.transpose(*equation.params["permutation"], x.ndim - 1)

    def _slice_rule(self, equation: Any, x: Array) -> Array:
        starts = (*equation.params["start_indices"], 0)
        limits = (*equation.params["limit_indices"], self._runs)
        strides = equation.params["strides"]
        return lax.slice(x, starts, limits, strides and (*strides, 1))

    def _dynamic_slice_rule(self, equation: Any, x: Array, *starts: Array) -> Array:
        sizes = (*equation.params["slice_sizes"], self._runs)
        return lax.dynamic_slice(x, _with_first_run(starts), sizes, allow_negative_indices=False)

    def _dynamic_update_slice_rule(
        self, equation: Any, x: Array, new: Array, *starts: Array
    ) -> Array:
        x, new = map(self.widen, (x, new), (atom.aval for atom in equation.invars))
        return lax.dynamic_update_slice(
            x, new, _with_first_run(starts), allow_negative_indices=False
        )

    def _gather_rule(self, equation: Any, table: Array, index: Array) -> Array:
        one_table, one_index = (atom.aval for atom in equation.invars)
        numbers = equation.params["dimension_numbers"]
        sizes = equation.params["slice_sizes"]
        result = equation.outvars[0].aval
        if not _has_runs(index, one_index):  # then each index reads a vector of runs
            changes = {
                "dimension_numbers": numbers._replace(
                    offset_dims=(*numbers.offset_dims, result.ndim)
                ),
                "slice_sizes": (*sizes, self._runs),
            }
            found: Array = equation.primitive.bind(table, index, **equation.params | changes)
            return found
        _require(set(sizes) == {1} and not numbers.operand_batching_dims)
        _require(equation.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP)
        positions, _ = _positions(index, one_table.shape, numbers.start_index_map)
        if _has_runs(table, one_table):
            positions = positions * self._runs + jnp.arange(self._runs, dtype=jnp.uint32)
        return xla.take(jnp.ravel(table), positions).reshape(*result.shape, self._runs)

    def _scatter_add_rule(self, equation: Any, *operands: Array) -> Array:
        table, index, new = map(self.widen, operands, (atom.aval for atom in equation.invars))
        numbers = equation.params["dimension_numbers"]
        _require(not numbers.update_window_dims and not numbers.operand_batching_dims)
        _require(equation.params["mode"] != lax.GatherScatterMode.CLIP and table.size < 2**31)
        positions, is_inside = _positions(
            index, table.shape[:-1], numbers.scatter_dims_to_operand_dims
        )
        positions = positions * self._runs + jnp.arange(self._runs, dtype=jnp.uint32)
        positions, new = lax.optimization_barrier(
            (jnp.where(is_inside, positions, table.size), new)
        )
        scatter = getattr(lax, equation.primitive.name.replace("-", "_"))
        return xla.scatter(scatter, table.ravel(), positions, new).reshape(table.shape)

    _scatter_min_rule = _scatter_max_rule = _scatter_add_rule

    def _scatter_rule(self, equation: Any, *operands: Array) -> Array:
        _require(equation.params["update_jaxpr"] is None)  # `.at[].apply` puts its function there
        return self._scatter_add_rule(equation, *operands)

    def _scan_rule(self, equation: Any, *operands: Array) -> list[Array]:
        body = equation.params["jaxpr"]
        carried = sum(map(_is_same_rank, equation.outvars, body.outvars))
        first_x = sum(map(_is_same_rank, equation.invars, body.invars))
        constants = operands[: first_x - carried]
        has_runs = [
            _has_runs(x, atom.aval) for x, atom in zip(operands, equation.invars, strict=True)
        ]
        widen_carry = self._carry_widener(body, has_runs, len(constants), carried)

        def step(carry: list[Array], xs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
            results = self.evaluate(body, [*constants, *carry, *xs])
            return widen_carry(results[:carried]), results[carried:]

        last, ys = lax.scan(
            step,
            widen_carry(operands[len(constants) : first_x]),
            operands[first_x:],
            length=equation.params["length"],
            reverse=equation.params["reverse"],
            unroll=equation.params["unroll"],
        )
        return [*last, *ys]

    def _while_rule(self, equation: Any, *operands: Array) -> list[Array]:
        """Go on while any run would, and leave the others as they are."""
        body = equation.params["body_jaxpr"]
        for_test = operands[: equation.params["cond_nconsts"]]
        for_body = operands[len(for_test) :][: equation.params["body_nconsts"]]
        carry = operands[len(for_test) + len(for_body) :]
        avals = [atom.aval for atom in equation.outvars]

        def goes_on(carry: list[Array]) -> Array:
            (answer,) = self.evaluate(equation.params["cond_jaxpr"], [*for_test, *carry])
            return answer

        def step(carry: list[Array]) -> list[Array]:
            new = map(self.widen, self.evaluate(body, [*for_body, *carry]), avals)
            is_active = goes_on(carry)
            return [jnp.where(is_active, x, old) for x, old in zip(new, carry, strict=True)]

        return lax.while_loop(lambda c: goes_on(c).any(), step, list(map(self.widen, carry, avals)))

    def _carry_widener(
        self, body: Jaxpr, has_runs: list[bool], first: int, count: int
    ) -> Callable[[Sequence[Array]], list[Array]]:
        """Gives runs to those parts of a loop's carry that come to depend on them."""
        carry = slice(first, first + count)
        has_runs = list(has_runs)
        for _ in range(count):
            after = _outputs_with_runs(body, has_runs)
            has_runs[carry] = map(max, has_runs[carry], after)
        return lambda values: [
            self.widen(x, atom.aval) if has else jnp.asarray(x, atom.aval.dtype)
            for x, atom, has in zip(values, body.invars[carry], has_runs[carry], strict=True)
        ]


def _runs_first(function: Callable[..., Any], operands: list[Array], has_runs: list[bool]) -> Any:
    moved = [
        jnp.moveaxis(x, -1, 0) if has else x for x, has in zip(operands, has_runs, strict=True)
    ]
    axes = [0 if has else None for has in has_runs]
    results = jax.vmap(function, axes)(*moved)
    return [lax.optimization_barrier(jnp.moveaxis(x, 0, -1)) for x in results]


def _worth_storing(jaxpr: Jaxpr) -> set[int]:
    """The computed values that are read in parts or many times. XLA would compute them again."""
    outputs = list(map(id, jaxpr.outvars))
    reread = {output for output in outputs if outputs.count(output) > 1}
    stored = set()
    for equation in reversed(jaxpr.eqns):
        name = equation.primitive.name
        own = {id(variable) for variable in equation.outvars} & reread
        size = max((variable.aval.size for variable in equation.outvars), default=0)
        if name in _PARTS or (own and name in _VIEWS):
            reread.add(id(equation.invars[0]))
        elif name in ELEMENTWISE or name in _VIEWS or body_of(equation) is not None:
            reread.update(id(atom) for atom in equation.invars if atom.aval.size < size)
        if name not in _VIEWS and name not in _PARTS:
            stored |= own
    return stored


def _has_runs(value: Array, one_run: Any) -> bool:
    return bool(np.ndim(value) > one_run.ndim)


def _is_same_rank(one: Any, other: Any) -> bool:
    return bool(one.aval.ndim == other.aval.ndim)


def _outputs_with_runs(body: Jaxpr, has_runs: list[bool]) -> list[bool]:
    touched = {id(atom) for atom, has in zip(body.invars, has_runs, strict=True) if has}
    for equation in body.eqns:
        if not touched.isdisjoint(map(id, equation.invars)):
            touched.update(map(id, equation.outvars))
    return [id(atom) in touched for atom in body.outvars]


def _with_first_run(starts: Sequence[Array]) -> tuple[Array, ...]:
    _require(not any(map(np.ndim, starts)))
    return (*starts, jnp.zeros_like(starts[0]))


def _positions(index: Array, shape: tuple[int, ...], axes: Sequence[int]) -> tuple[Array, Array]:
    """Flat positions in `shape`, from `[..., axis, N]`, clipped, and whether each was inside."""
    _require(np.iinfo(index.dtype).max >= max(shape))
    positions = jnp.zeros((), jnp.uint32)
    is_inside = jnp.bool_(True)
    for i, axis in enumerate(axes):
        clipped = index[..., i, :].clip(0, shape[axis] - 1)
        is_inside &= clipped == index[..., i, :]
        positions += clipped.astype(jnp.uint32) * math.prod(shape[axis + 1 :])
    return positions, is_inside


def _require(has_rule: bool) -> None:
    if not has_rule:
        raise NotImplementedError
