"""Exact evaluation of only what changed: one run at a time, from its last changed step back.

It reads only the chosen actions' rows, but fills no vector. Its sums are in `evaluation`'s order.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from qlucb_jax._loops import Index, fold
from qlucb_jax.engine import xla
from qlucb_jax.engine.world import World


class Cache(NamedTuple):
    losses: Array  # [N · (H + 1) · S]: V* − V^π. Step 0 is not kept, and step H is 0
    stale: Array  # [N]: the losses of this many first steps are out of date
    starts: Array  # [N]: the first state of the last episode evaluated
    terms: Array  # [N]: the regret of that episode


class LazyEvaluator:
    def __init__(self, world: World) -> None:
        self._tile = world.tile
        self._layers = world.mdps.next_states.shape[1]
        self._width = world.mdps.num_outcomes
        self._gaps, self._successors, self._probabilities = lax.optimization_barrier(
            (
                world.gaps.astype(jnp.float32).ravel(),
                world.mdps.next_states.astype(jnp.uint32).ravel(),
                world.mdps.probabilities.astype(jnp.float32).ravel(),
            )
        )

    def empty(self) -> Cache:
        runs = self._tile.runs
        problem = self._tile.problem
        return Cache(
            losses=jnp.zeros(runs * (problem.horizon + 1) * problem.num_states, jnp.float32),
            stale=jnp.full(runs, problem.horizon, jnp.uint32),
            starts=jnp.zeros(runs, jnp.uint32),
            terms=jnp.zeros(runs, jnp.float32),
        )

    def evaluate(self, cache: Cache, actions: Array, starts: Array) -> Cache:
        """Bring `terms` up to date for the policies `[H, S, N]` and these first states."""
        states = self._tile.problem.num_states
        stale = jnp.maximum(cache.stale, starts != cache.starts)

        def one_run(run: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            def back(carry: tuple[Array, Array]) -> tuple[Array, Array]:
                step, losses = carry

                def fill(x: Array, layer: Array) -> Array:
                    return xla.set_item(layer, x, self._backup(losses, actions, run, step, x))

                layer = lax.fori_loop(
                    np.uint32(0), np.uint32(states), fill, jnp.zeros(states, jnp.float32)
                )
                place = (self._first_state(run, step),)
                return step - 1, lax.dynamic_update_slice(losses, layer, place)

            def update(carry: tuple[Array, Array]) -> tuple[Array, Array]:
                losses, terms = carry
                last = xla.item(stale, run) - 1
                _, losses = lax.while_loop(lambda carry: carry[0] > 0, back, (last, losses))
                start = xla.item(starts, run)
                term = self._backup(losses, actions, run, jnp.uint32(0), start)
                return losses, xla.set_item(terms, run, term)

            return xla.when(xla.item(stale, run) > 0, update, carry)

        every_run = partial(lax.fori_loop, np.uint32(0), np.uint32(self._tile.runs), one_run)
        losses, terms = self._tile.kernel(every_run, (cache.losses, cache.terms))
        return Cache(losses, jnp.zeros_like(stale), starts, terms)

    def _backup(self, losses: Array, actions: Array, run: Array, step: Array, x: Array) -> Array:
        tile = self._tile
        problem = tile.problem
        mdp = run // tile.lanes if tile.mdps > 1 else 0
        action = xla.item(actions.ravel(), (step * problem.num_states + x) * tile.runs + run)
        cell = x * problem.num_actions + action.astype(jnp.uint32)
        cells = problem.num_states * problem.num_actions
        layer = mdp * self._layers + (step if self._layers > 1 else 0)
        following = self._first_state(run, step + 1)

        def add(j: Index, total: Array) -> Array:
            outcome = (layer * cells + cell) * self._width + j
            ahead: Array = xla.item(losses, following + xla.item(self._successors, outcome))
            probability: Array = xla.item(self._probabilities, outcome)
            return total + probability * ahead

        gaps = xla.item(self._gaps, (mdp * problem.horizon + step) * cells + cell)
        loss: Array = fold(self._width, add, gaps)
        return loss

    def _first_state(self, run: Array, step: Array) -> Array:
        problem = self._tile.problem
        position: Array = (run * (problem.horizon + 1) + step) * problem.num_states
        return position
