"""The shape of a tile, and tables that hold one entry for each cell of each of its runs."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax.agents import Problem
from qlucb_jax.engine import xla

T = TypeVar("T")


class Axes(enum.IntEnum):
    """The leading axes of a table that one flat index runs over."""

    FLAT = 1
    STATE = 3  # those of the step, the state, and the run or the MDP
    CELL = 4  # and that of the action


@dataclass(frozen=True)
class Tile:
    """The runs that advance together: `lanes` runs on each of `mdps` MDPs."""

    problem: Problem
    mdps: int = 1
    lanes: int = 1
    block: int = 1  # episodes whose policies are evaluated at once
    platform: str = "cpu"
    owns_compiler: bool = False  # false under a caller's own jit or vmap
    in_one_kernel: bool = False  # whether whole episodes are compiled into one CPU kernel
    evaluates_lazily: bool = False  # whether that is tried for policies that change little

    @property
    def runs(self) -> int:
        return self.mdps * self.lanes

    @property
    def on_cpu(self) -> bool:
        return self.platform == "cpu"

    def run_index(self) -> Array:
        return jnp.arange(self.runs, dtype=jnp.uint32)

    def mdp_index(self) -> Array | int:
        return self.run_index() // self.lanes if self.mdps > 1 else 0

    def step_index(self) -> Array:
        return jnp.arange(self.problem.horizon, dtype=jnp.uint32)[:, None]

    def row(self, step: Array, state: Array) -> Array:
        """The flat position of each run's (h, x) in a table `[H, S, N]`."""
        return (step * self.problem.num_states + state) * self.runs + self.run_index()

    def apart(self, tree: T) -> T:
        """Stop fusion here. On a CPU, arithmetic fused with a gather is not vectorised."""
        return jax.tree.map(self.together, tree) if self.on_cpu else tree

    def together(self, tree: T) -> T:
        """Have all of these computed before any is used. A kernel can hold no such barrier."""
        return tree if self.in_one_kernel else lax.optimization_barrier(tree)

    def kernel(self, function: Callable[..., T], *carry: object) -> T:
        """Run a loop of small operations with as little overhead as the device allows."""
        is_possible = self.on_cpu and self.owns_compiler and not self.in_one_kernel
        return xla.as_one_kernel(function, *carry) if is_possible else function(*carry)

    def after(self, states: Array, readers: T) -> tuple[Array, T]:
        """Make `states` wait for `readers`, whose first entries are never negative."""
        if not self.in_one_kernel:
            ordered: tuple[Array, T] = lax.optimization_barrier((states, readers))
            return ordered
        for reader in jax.tree.leaves(readers):
            states = jnp.where(reader.ravel()[0].astype(jnp.float32) < 0, 0, states)
        return states, readers

    def read(self, tables: T, index: Array, axes: Axes) -> T:
        """Each table's entries at `index`."""
        found: T = jax.tree.map(lambda t: xla.take(t.reshape(-1, *t.shape[axes:]), index), tables)
        return self.apart(found)

    def write(self, tables: T, index: Array, axes: Axes, entries: T) -> T:
        """Set them, in place: a scatter fused with a read of its own table would copy it."""

        def write_one(table: Array, values: Array) -> Array:
            flat = table.reshape(-1, *table.shape[axes:])
            return xla.put(flat, index, values.astype(table.dtype)).reshape(table.shape)

        written: T = jax.tree.map(write_one, tables, lax.optimization_barrier(entries))
        return written

    def next_step(self, entries: T) -> T:
        """Move leaves `[H, ...]` one step earlier, with zeros after the last step."""

        def move(x: Array) -> Array:  # a copy into zeros, since XLA does not vectorise a padding
            return lax.dynamic_update_slice_in_dim(self.together(jnp.zeros_like(x)), x[1:], 0, 0)

        moved: T = jax.tree.map(move, entries)
        return moved

    def each_step(self, rule: Callable[..., T], per_run: object, per_step: object = ()) -> T:
        """Apply `rule(step, per_run, per_step)` to leaves `[N, ...]` and `[H, N, ...]`."""
        steps = jnp.arange(self.problem.horizon, dtype=jnp.int32)
        over_runs = jax.vmap(rule, (None, 0, 0), axis_size=self.runs)
        return jax.vmap(over_runs, (0, None, 0))(steps, per_run, per_step)

    def each_run(self, rule: Callable[..., T], per_mdp: object, per_run: object) -> T:
        """Apply `rule(per_mdp, per_run)` to leaves `[M, ...]` and `[N, ...]`."""
        over_lanes = jax.vmap(rule, (None, 0), axis_size=self.lanes)
        if self.mdps == 1:
            return over_lanes(jax.tree.map(lambda x: x[0], per_mdp), per_run)
        split = jax.tree.map(lambda x: x.reshape(self.mdps, self.lanes, *x.shape[1:]), per_run)
        nested = jax.vmap(over_lanes)(per_mdp, split)
        joined: T = jax.tree.map(lambda x: x.reshape(self.runs, *x.shape[2:]), nested)
        return joined

    def fill(self, entries: T, *actions: int) -> T:
        """Tables `[H, S, N, *actions, ...]` that repeat entries `[H, N, ...]`."""

        def fill_one(entry: Array) -> Array:
            shape = (len(entry), self.problem.num_states, self.runs, *actions, *entry.shape[2:])
            return jnp.broadcast_to(jnp.expand_dims(entry, (1, 3) if actions else 1), shape)

        tables: T = jax.tree.map(fill_one, entries)
        return tables


def move_axis(tree: T, source: int, destination: int) -> T:
    """`moveaxis` of each leaf, which stays a NumPy array if it is one."""
    moved: T = jax.tree.map(
        lambda x: x.__array_namespace__().moveaxis(x, source, destination), tree
    )
    return moved


def where_runs(is_new: Array, new: T, old: T, axis: int) -> T:
    """Take each run's entries, which lie along `axis`, from `new` or from `old`."""

    def select(new: Array, old: Array) -> Array:
        shape = [1] * new.ndim
        shape[axis] = len(is_new)
        return jnp.where(is_new.reshape(shape), new, old)

    selected: T = jax.tree.map(select, new, old)
    return selected
