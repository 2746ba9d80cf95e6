"""The tile's MDPs as flat tables: their optimal values, and episodes played in them."""

import chex
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import planning, sampling
from qlucb_jax._loops import row_max
from qlucb_jax.engine import xla
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.state import Play
from qlucb_jax.engine.tile import Axes, Tile
from qlucb_jax.mdps.mdp import LAST_DRAW, MDP


class World:
    def __init__(self, mdps: MDP, tile: Tile, q_star: Array | None = None) -> None:
        self.mdps = mdps
        self.tile = tile
        self.q_star = planning.optimal_q(mdps) if q_star is None else q_star
        chex.assert_shape(self.q_star, (tile.mdps, mdps.horizon, mdps.num_states, mdps.num_actions))
        self.v_star = jnp.pad(row_max(self.q_star), ((0, 0), (0, 1), (0, 0)))  # [M, H + 1, S]
        self.gaps = self.v_star[:, :-1, :, None] - self.q_star
        self.reward_scale = jnp.repeat(mdps.reward_scale, tile.lanes)

        self._starts = _Sampler(mdps.start_thresholds, mdps.start_states)
        self._outcomes = _Sampler(mdps.thresholds, mdps.next_states)
        self._rewards = self._outcomes.flatten(mdps.on_agents_scale(mdps.rewards))
        self._user_rewards = self._outcomes.flatten(mdps.rewards)

    def draw_start(self, origins: Array) -> Array:
        draw, _ = sampling.step_draws(origins, self.tile.problem.horizon)
        row = jnp.zeros(self.tile.runs, jnp.uint32) + self.tile.mdp_index()
        return xla.take(self._starts.states, self._starts.pick(row, draw))

    def play(self, policies: Policies, start: Array, origins: Array) -> Play:
        """Follow fixed policies. The step loop writes no table, so XLA copies none."""
        tile = self.tile
        outcomes = self._outcomes
        actions = tile.problem.num_actions
        chex.assert_shape([start, origins], (tile.runs,))

        def move(
            carry: tuple[Array, Array], draws: tuple[Array, ...]
        ) -> tuple[tuple[Array, Array], Array]:
            step, state = carry
            action = policies.act(tile, step, state, draws[-1])
            outcome = outcomes.pick(self._first_row(step) + state * actions + action, draws[0])
            return (step + 1, xla.take(outcomes.states, outcome)), outcome

        draws = sampling.step_draws(origins, tile.step_index())[: 1 + policies.is_stochastic]
        unroll = 1 if tile.on_cpu else 32  # a GPU pays a launch for each iteration
        outcome = tile.kernel(
            lambda: lax.scan(move, (jnp.uint32(0), start), draws, unroll=unroll)[1]
        )
        row = outcome // outcomes.width - self._first_row(tile.step_index())
        states = tile.apart(row // actions)
        return Play(
            states=states,
            actions=row - states * actions,
            rewards=tile.read(self._rewards, outcome, Axes.FLAT),
            next_states=tile.read(outcomes.states, outcome, Axes.FLAT),
            user_rewards=tile.read(self._user_rewards, outcome, Axes.FLAT),
        )

    def at_states(self, table: Array, play: Play) -> Array:
        """A table `[M, H or H + 1, S]` at the states that were visited."""
        chex.assert_rank(table, 3)
        return self.tile.read(table, self._state_index(table, play), Axes.STATE)

    def at_cells(self, table: Array, play: Play) -> Array:
        """A table `[M, H, S, A]` at the cells that were visited."""
        chex.assert_equal_shape([table, self.q_star])
        index = self._state_index(table, play) * table.shape[3] + play.actions
        return self.tile.read(table, index, Axes.CELL)

    def _state_index(self, table: Array, play: Play) -> Array:
        layer = self.tile.mdp_index() * table.shape[1] + self.tile.step_index()
        return layer * table.shape[2] + play.states

    def _first_row(self, step: Array) -> Array | int:
        _, layers, states, actions, _ = self.mdps.next_states.shape
        layer: Array | int = self.tile.mdp_index() * layers + (step if layers > 1 else 0)
        return layer * int(states * actions)


class _Sampler:
    """Rows of outcomes, padded to a power of two, and searched with a 32-bit draw."""

    def __init__(self, thresholds: Array, states: Array) -> None:
        self._used = thresholds.shape[-1]
        self.width = 1 << (self._used - 1).bit_length()
        self._thresholds = self.flatten(thresholds, LAST_DRAW)
        self.states = self.flatten(states.astype(jnp.uint32))

    def flatten(self, table: Array, padding: int = 0) -> Array:
        widths = [(0, 0)] * (table.ndim - 1) + [(0, self.width - self._used)]
        return jnp.pad(table, widths, constant_values=table.dtype.type(padding)).ravel()

    def pick(self, row: Array, draw: Array) -> Array:
        """The flat position of the outcome that `draw` selects in `row`, by binary search."""
        outcome = row * self.width
        stride = self.width // 2
        while stride:
            is_later = draw > xla.take(self._thresholds, outcome + (stride - 1))
            outcome += is_later.astype(jnp.uint32) * stride
            stride //= 2
        return outcome
