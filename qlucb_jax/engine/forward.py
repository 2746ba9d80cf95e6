"""Exact evaluation from given starts, as Σ_h (the distribution of x_h) · (V* − Q*)_h[π].

States lie along the last axis, so each policy reads only the rows of its own actions. That is less
work than `evaluation` when rows are dense and actions many. One more column collects the gaps.
"""

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from qlucb_jax import planning
from qlucb_jax._loops import Index, fold
from qlucb_jax.engine import xla
from qlucb_jax.engine.evaluation import merge
from qlucb_jax.engine.tile import Tile
from qlucb_jax.engine.world import World
from qlucb_jax.mdps import MDP

VECTOR = 16  # float32 values in the widest CPU register


def backward_nanoseconds(mdps: MDP) -> float:
    return mdps.num_actions * min(0.022 * mdps.num_outcomes, 0.03 + 0.008 * mdps.num_states)


class ForwardEvaluator:
    def __init__(self, world: World, tile: Tile) -> None:
        self._tile = tile
        states = world.mdps.num_states
        self._gaps = merge(world.gaps).astype(jnp.float32).reshape(world.mdps.horizon, -1, 1)
        moves = merge(planning.transition_matrix(world.mdps, jnp)).astype(jnp.float32)
        moves = moves.reshape(len(moves), -1, states)
        padding = jnp.zeros((*moves.shape[:2], -(states + 1) % VECTOR), jnp.float32)
        columns = [moves, padding, self._gaps[: len(moves)]]
        self._rows = jnp.concatenate(columns, -1)  # [T, G · A, column]
        self._last_rows = jnp.pad(self._gaps[-1], ((0, 0), (VECTOR - 1, 0)))

    @staticmethod
    def is_faster(mdps: MDP) -> bool:
        """Compare the nanoseconds that each way was measured to take for one state of a policy."""
        forward = 0.2 + 0.35 * (mdps.num_states // VECTOR + 1)
        return mdps.tail is None and forward < backward_nanoseconds(mdps)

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
            mass, table = lax.optimization_barrier((mass, table))  # read before write: no copy
            table = lax.dynamic_update_slice(table, self._gaps[step], (0, columns - 1))
            return spread(mass, table, chosen), table

        table = self._rows.reshape(-1, columns)
        rows = starts * tile.mdps + jnp.arange(tile.mdps, dtype=jnp.uint32)[:, None]
        first_cells = rows * tile.problem.num_actions + jnp.take_along_axis(policies[0], rows, 0)
        mass = tile.apart(xla.take(table, first_cells))
        if last > 0:
            mass, _ = lax.fori_loop(np.uint32(1), np.uint32(last), forward, (mass, table), unroll=2)
            mass = spread(mass, self._last_rows, first_row + policies[last])
        return jnp.asarray(mass[..., -1])
