"""Exact evaluation from given starts, as Σ_h (the distribution of x_h) · (V* − Q*)_h[π].

States lie along the last axis, so each policy reads only the rows of its own actions. That is less
work than `evaluation` when rows are dense and actions many. One more column collects the gaps.
"""

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from qlucb_jax._loops import Index, fold
from qlucb_jax.engine import xla
from qlucb_jax.engine.evaluation import merge
from qlucb_jax.engine.tile import Tile
from qlucb_jax.engine.world import World
from qlucb_jax.mdps import MDP

VECTOR = 16  # float32 values in the widest CPU register
_LARGEST_COPIED = 2**18  # entries
_FEWEST_STATES = 4  # with fewer, a step's fixed cost outweighs what is saved


def backward_nanoseconds(mdps: MDP) -> float:
    return mdps.num_actions * min(0.022 * mdps.num_outcomes, 0.03 + 0.008 * mdps.num_states)


class ForwardEvaluator:
    def __init__(self, world: World, tile: Tile) -> None:
        self._tile = tile
        mdps = world.mdps
        self._gaps = merge(world.gaps).astype(jnp.float32).reshape(mdps.horizon, -1, 1)
        successors, probabilities = (
            merge(table).reshape(-1, mdps.num_outcomes)
            for table in (mdps.next_states, mdps.probabilities.astype(jnp.float32))
        )
        columns = (mdps.num_states // VECTOR + 1) * VECTOR
        rows = jnp.zeros((len(successors), columns), jnp.float32)
        rows = rows.at[jnp.arange(len(rows))[:, None], successors].add(probabilities)
        layers = 1 if mdps.stationary else mdps.horizon
        # A stationary MDP's table takes each step's gaps in turn, unless it is too large to copy.
        self._holds_gaps = layers > 1 or rows.size <= _LARGEST_COPIED
        if self._holds_gaps:
            rows = rows.at[:, -1].set(self._gaps[:layers].ravel())
        self._rows = rows.reshape(layers, -1, columns)
        self._last_rows = jnp.pad(self._gaps[-1], ((0, 0), (VECTOR - 1, 0)))

    @staticmethod
    def is_faster(mdps: MDP) -> bool:
        """Compare the nanoseconds that each way was measured to take for one state of a policy."""
        forward = 0.2 + 0.35 * (mdps.num_states // VECTOR + 1)
        is_suited = mdps.tail is None and mdps.num_states >= _FEWEST_STATES
        return is_suited and forward < backward_nanoseconds(mdps)

    def at_first_step(self, policies: Array, starts: Array) -> Array:
        """W_0 `[M, P]` of actions `[H, G, P]`, each from its one of `starts` `[M, P]`."""
        chex.assert_rank(policies, 3)
        tile = self._tile
        layers, cells, columns = self._rows.shape
        last = len(policies) - 1
        first_row = jnp.arange(0, cells, tile.problem.num_actions, dtype=jnp.uint32)[:, None]
        is_gap = np.eye(1, columns, columns - 1, np.float32)[0]  # a `where` is not vectorised

        def spread(mass: Array, table: Array, chosen: Array) -> Array:
            chosen = tile.apart(chosen).reshape(tile.problem.num_states, tile.mdps, -1)

            def add(x: Index, total: Array) -> Array:
                return total + mass[..., x, None] * xla.take(table, chosen[x])

            gaps_so_far: Array = (mass * is_gap)[..., -table.shape[1] :]
            return tile.apart(fold(len(chosen), add, gaps_so_far))

        def forward(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            mass, table = carry
            chosen = first_row + policies[step]
            if layers > 1:
                return spread(mass, table, chosen + step * cells), table
            if not self._holds_gaps:
                visits = jnp.moveaxis(mass[..., : tile.problem.num_states], -1, 0)
                gaps = xla.take(self._gaps[step, :, 0], chosen).reshape(visits.shape)
                return spread(mass, table, chosen) + (visits * gaps).sum(0)[
                    ..., None
                ] * is_gap, table
            mass, table = lax.optimization_barrier((mass, table))  # read before write: no copy
            table = lax.dynamic_update_slice(table, self._gaps[step], (0, columns - 1))
            return spread(mass, table, chosen), table

        table = self._rows.reshape(-1, columns)
        rows = starts * tile.mdps + jnp.arange(tile.mdps, dtype=jnp.uint32)[:, None]
        first_cells = rows * tile.problem.num_actions + jnp.take_along_axis(policies[0], rows, 0)
        mass = tile.apart(xla.take(table, first_cells))
        if not self._holds_gaps:
            mass += xla.take(self._gaps[0], first_cells) * is_gap
        if last > 0:
            mass, _ = lax.fori_loop(np.uint32(1), np.uint32(last), forward, (mass, table), unroll=2)
            mass = spread(mass, self._last_rows, first_row + policies[last])
        return jnp.asarray(mass[..., -1])
