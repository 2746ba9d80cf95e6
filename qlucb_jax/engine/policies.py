"""The two kinds of policy, as tables whose last axis is that of the runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qlucb_jax._loops import Index, fold
from qlucb_jax.engine import xla
from qlucb_jax.engine.state import Play
from qlucb_jax.engine.tile import Axes, Tile


@dataclass(frozen=True)
class Policies(ABC):
    table: Array

    is_stochastic: ClassVar[bool] = False

    def map(self, change: Callable[[Array], Array]) -> Self:
        return type(self)(change(self.table))

    @abstractmethod
    def by_run(self) -> Array:
        """Actions `[N, H, S]` or probabilities `[N, H, S, A]`."""

    @abstractmethod
    def narrowed(self) -> Self:
        """The policies in the least precision that their evaluation needs."""

    @abstractmethod
    def differences(self, other: Self) -> Array:
        """Whether the two differ, at each `[H, S, N]`."""

    @abstractmethod
    def act(self, tile: Tile, step: Array, state: Array, draw: Array) -> Array:
        """Each run's action `[N]`."""

    @abstractmethod
    def choose(self, tile: Tile, play: Play, row: Array, choices: Array) -> tuple[Self, Array]:
        """Set the visited states' `choices` `[H, N, ...]`, and say which of them changed."""

    @abstractmethod
    def average(self, value_of: Callable[[Index], Array], actions: int) -> Array:
        """For one step's policies, the mean of `value_of(action)` under them."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Actions(Policies):
    """`[H, S, N]`, in the narrowest type."""

    def by_run(self) -> Array:
        return self.table.transpose(2, 0, 1).astype(np.int32)

    def narrowed(self) -> Self:
        return self

    def differences(self, other: Self) -> Array:
        return self.table != other.table

    def act(self, tile: Tile, step: Array, state: Array, draw: Array) -> Array:
        return xla.take(self.table.ravel(), tile.row(step, state)).astype(jnp.uint32)

    def choose(self, tile: Tile, play: Play, row: Array, choices: Array) -> tuple[Self, Array]:
        changed = choices.astype(jnp.uint32) != play.actions
        return self.map(lambda table: tile.write(table, row, Axes.STATE, choices)), changed

    def average(self, value_of: Callable[[Index], Array], actions: int) -> Array:
        def include(action: Index, values: Array) -> Array:
            is_chosen = self.table == jnp.asarray(action, self.table.dtype)
            return jnp.where(is_chosen, value_of(action), values)

        return fold(actions, include, value_of(0))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Probabilities(Policies):
    """`[H, A, S, N]`."""

    is_stochastic = True

    def by_run(self) -> Array:
        return self.table.transpose(3, 0, 2, 1)

    def narrowed(self) -> Self:
        return self.map(lambda table: table.astype(jnp.float32))

    def differences(self, other: Self) -> Array:
        return (self.table != other.table).any(1)

    def act(self, tile: Tile, step: Array, state: Array, draw: Array) -> Array:
        actions = tile.problem.num_actions

        def consider(action: Index, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            chosen, left = carry
            weight = xla.take(self.table.ravel(), tile.row(step * actions + action, state))
            return jnp.where((weight > 0) & (left >= 0), action, chosen), left - weight

        return fold(actions, consider, (jnp.zeros_like(state), draw.astype(float) * 2.0**-32))[0]

    def choose(self, tile: Tile, play: Play, row: Array, choices: Array) -> tuple[Self, Array]:
        actions = tile.problem.num_actions
        layers = jnp.arange(len(self.table) * actions, dtype=jnp.uint32).reshape(-1, actions, 1)
        index = tile.row(layers, play.states[:, None])
        weights = choices.swapaxes(1, 2)
        changed = (tile.read(self.table, index, Axes.CELL) != weights).any(1)
        index, changed = tile.together((index, changed))  # read first, or XLA copies
        return self.map(lambda table: tile.write(table, index, Axes.CELL, weights)), changed

    def average(self, value_of: Callable[[Index], Array], actions: int) -> Array:
        def include(action: Index, values: Array) -> Array:
            return values + self.table[action].astype(values.dtype) * value_of(action)

        return fold(actions, include, 0 * value_of(0))


def as_policies(by_run: Array, actions: int) -> Policies:
    """The reverse of `Policies.by_run`."""
    if jnp.issubdtype(by_run.dtype, jnp.integer):
        return Actions(by_run.transpose(1, 2, 0).astype(np.min_scalar_type(actions - 1)))
    return Probabilities(by_run.transpose(1, 3, 2, 0).astype(float))
