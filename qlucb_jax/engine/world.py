"""The tile's MDPs as flat tables: their optimal values, and episodes played in them."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import planning, sampling
from qlucb_jax._loops import fold, row_max
from qlucb_jax.engine import xla
from qlucb_jax.engine.tile import Tile
from qlucb_jax.mdps.mdp import LAST_DRAW, MDP


class Play(NamedTuple):
    """One episode of each run. Every field is `[H, N]`."""

    states: Array
    actions: Array
    rewards: Array  # on the agent's scale
    next_states: Array
    user_rewards: Array


class World:
    """Policies are actions `[H, S, N]` or probabilities `[H, A, S, N]`."""

    def __init__(self, mdps: MDP, tile: Tile, q_star: Array | None = None) -> None:
        self.mdps, self.tile, scaled = mdps, tile, _on_agents_scale(mdps)
        self.q_star = optimal_q(mdps) if q_star is None else q_star  # [M, H, S, A]
        self.v_star = jnp.pad(row_max(self.q_star), ((0, 0), (0, 1), (0, 0)))  # [M, H + 1, S]
        self.gaps = self.v_star[:, :-1, :, None] - self.q_star
        self.reward_scale = jnp.repeat(mdps.reward_scale, tile.lanes)

        self._outcomes = _Sampler(mdps.thresholds, mdps.next_states)
        self._rewards = [self._outcomes.flatten(m.rewards) for m in (scaled, mdps)]
        self._starts = _Sampler(mdps.start_thresholds, mdps.start_states)

    def draw_start(self, origins: Array) -> Array:
        """Each run's first state, from the draw after those of its H steps."""
        draw, _ = sampling.halves(sampling.draws(origins, self.tile.problem.horizon))
        row = jnp.zeros(self.tile.runs, jnp.uint32) + self.tile.mdp_index()
        return xla.take(self._starts.states, self._starts.pick(row, draw))

    def play(self, policy: Array, start: Array, origins: Array) -> Play:
        """Follow a fixed policy. The step loop writes no table, so XLA copies none."""
        tile, outcomes, actions = self.tile, self._outcomes, self.tile.problem.num_actions
        draws: Any = sampling.halves(sampling.draws(origins, tile.step_index()))
        draws = draws if policy.ndim == 4 else (draws[0], None)

        def move(carry: tuple[Array, Array], draw: Any) -> tuple[tuple[Array, Array], Array]:
            step, state = carry
            action = self._act(policy, step, state, draw[1])
            outcome = outcomes.pick(self._first_row(step) + state * actions + action, draw[0])
            return (step + 1, xla.take(outcomes.states, outcome)), outcome

        unroll = 1 if tile.platform == "cpu" else 32  # a GPU pays a launch for each iteration
        outcome = tile.kernel(
            lambda: lax.scan(move, (jnp.uint32(0), start), draws, unroll=unroll)[1]
        )
        row = outcome // outcomes.width - self._first_row(tile.step_index())
        state = tile.apart(row // actions)
        rewards, user_rewards, following = tile.read((*self._rewards, outcomes.states), outcome, 1)
        return Play(state, row - state * actions, rewards, following, user_rewards)

    def along(self, table: Array, play: Play) -> Array:
        """A table `[M, H or H + 1, S]` or `[M, H, S, A]` at the steps that were played."""
        layer = self.tile.mdp_index() * table.shape[1] + self.tile.step_index()
        index = layer * table.shape[2] + play.states
        if table.ndim == 4:
            index = index * table.shape[3] + play.actions
        return self.tile.read(table, index, table.ndim)

    def _first_row(self, step: Array) -> Any:
        _, layers, states, actions, _ = self.mdps.next_states.shape
        return (self.tile.mdp_index() * layers + (step if layers > 1 else 0)) * (states * actions)

    def _act(self, policy: Array, step: Array, state: Array, draw: Array) -> Array:
        flat, actions = policy.ravel(), self.tile.problem.num_actions
        if policy.ndim == 3:
            return xla.take(flat, self.tile.row(step, state)).astype(jnp.uint32)

        def consider(action: Any, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            chosen, left = carry
            weight = xla.take(flat, self.tile.row(step * actions + action, state))
            return jnp.where((weight > 0) & (left >= 0), action, chosen), left - weight

        return fold(actions, consider, (jnp.zeros_like(state), draw.astype(float) * 2.0**-32))[0]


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
        outcome, stride = row * self.width, self.width // 2
        while stride:
            is_later = draw > xla.take(self._thresholds, outcome + (stride - 1))
            outcome, stride = outcome + is_later.astype(jnp.uint32) * stride, stride // 2
        return outcome


def optimal_q(mdps: MDP) -> Array:
    """Q* `[M, H, S, A]`, on the agent's scale."""
    backup = planning.bellman(_on_agents_scale(mdps), jnp)

    def back(values: Array, step: Array) -> tuple[Array, Array]:
        q = backup(step, values)
        return row_max(q), q

    end = jnp.zeros((len(mdps.fingerprint), mdps.num_states))
    return lax.scan(back, end, jnp.arange(mdps.horizon), reverse=True)[1].swapaxes(0, 1)


def _on_agents_scale(mdps: MDP) -> MDP:
    offset, scale = (x.reshape(-1, 1, 1, 1, 1) for x in (mdps.reward_offset, mdps.reward_scale))
    return dataclasses.replace(mdps, rewards=(mdps.rewards - offset) / scale)
