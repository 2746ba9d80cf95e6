"""The tile's MDPs as flat tables: their optimal values, and episodes played in them."""

import chex
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import planning, sampling
from qlucb_jax.engine import xla
from qlucb_jax.engine.outcomes import Outcomes, Sampler
from qlucb_jax.engine.policies import Policies
from qlucb_jax.engine.state import Play
from qlucb_jax.engine.tile import Axes, Tile
from qlucb_jax.mdps.mdp import MDP


class World:
    def __init__(self, mdps: MDP, tile: Tile, q_star: Array | None = None) -> None:
        self.mdps = mdps
        self.tile = tile
        solved = planning.optimal_q(mdps) if q_star is None else q_star
        self.q_star, self.v_star, self.gaps = planning.optimal(mdps, solved)
        chex.assert_shape(self.q_star, (tile.mdps, mdps.horizon, mdps.num_states, mdps.num_actions))
        self.reward_scale = jnp.repeat(mdps.reward_scale, tile.lanes)

        self._starts = Sampler(mdps.start_thresholds)
        self._start_states = self._starts.flatten(mdps.start_states.astype(jnp.uint32))
        self._outcomes = Outcomes(mdps)

    def draw_start(self, origins: Array) -> Array:
        draw, _ = sampling.step_draws(origins, self.tile.problem.horizon)
        row = jnp.zeros(self.tile.runs, jnp.uint32) + self.tile.mdp_index()
        return xla.take(self._start_states, self._starts.pick(row, draw))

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
            row = self._first_row(step) + state * actions + action
            outcome = outcomes.pick(row, draws[0])
            return (step + 1, xla.take(outcomes.next_states, outcome)), outcomes.note(row, outcome)

        draws = sampling.step_draws(origins, tile.step_index())[: 1 + policies.is_stochastic]
        unroll = 1 if tile.on_cpu else 32  # a GPU pays a launch for each iteration
        notes = tile.kernel(lambda: lax.scan(move, (jnp.uint32(0), start), draws, unroll=unroll)[1])
        row, outcome = outcomes.unpack(notes)
        row -= self._first_row(tile.step_index())
        states = tile.apart(row // actions)
        play = Play(
            states=states,
            actions=row - states * actions,
            rewards=tile.read(outcomes.rewards, outcome, Axes.FLAT),
            next_states=tile.read(outcomes.next_states, outcome, Axes.FLAT),
            user_rewards=tile.read(outcomes.user_rewards, outcome, Axes.FLAT),
        )
        if self.mdps.reward_noise is None:
            return play
        deviation = jnp.repeat(self.mdps.reward_noise, tile.lanes)
        noise = tile.apart(deviation * sampling.reward_noise(origins, tile.step_index()))
        return play._replace(
            rewards=play.rewards + noise / self.reward_scale, user_rewards=play.user_rewards + noise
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
