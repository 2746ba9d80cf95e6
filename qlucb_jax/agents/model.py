"""What model-based agents share: counts of what they saw, and backward induction."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax._loops import fold, row_max, row_sum
from qlucb_jax.agents.protocol import EpisodeAgent, Greedy, Problem, Trajectory, greedy
from qlucb_jax.planning import TIE_TOLERANCE


class Model(NamedTuple):
    """Counts for each of C = S · A cells, numbered x · A + a. T is 1 if pooled, and H if not."""

    moves: Array  # [T, S, C]: how often each next state followed
    reward_sums: Array  # [T, C]
    n: Array  # [T, C], as floats

    def mean_rewards(self) -> Array:
        return self.reward_sums / jnp.maximum(self.n, 1)

    def expect(self, step: Array, values: Array, unseen: Any = None) -> Array:
        """P̂ · values `[C]`. A cell never tried gets `unseen`, by default the mean of `values`."""
        n, unseen = at(self.n, step), row_sum(values.T) / len(values) if unseen is None else unseen
        return jnp.where(n > 0, weighted_sum(self.moves, step, values) / jnp.maximum(n, 1), unseen)


class ModelState(NamedTuple):
    policy: Array  # [H, S]
    q: Array  # [H, S, A]
    v: Array  # [H + 1, S]
    visits: Array  # [H, S, A]
    arrivals: Array  # [H, S]: how often each step led to each state
    model: Model


@dataclass(frozen=True)
class ModelAgent(EpisodeAgent, Greedy):
    """An agent that counts transitions and plans before each episode.

    With `pooled`, all steps share their counts, which only a stationary MDP allows.
    """

    _: KW_ONLY
    pooled: bool = False

    @abstractmethod
    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        """Q `[H, C]` and V `[H + 1, S]` for the next episode."""

    def check(self, problem: Problem, episodes: int) -> None:
        if self.pooled and not problem.stationary:
            raise ValueError("pooled=True is wrong for a step-dependent MDP: use pooled=False")
        if self.pooled and episodes * problem.horizon >= 2**31:
            raise ValueError(
                f"pooled counts would overflow at {episodes * problem.horizon:,} steps: "
                "keep episodes x horizon below 2^31, or use pooled=False"
            )

    def init(self, problem: Problem, key: Array) -> ModelState:
        steps, states, actions = problem.horizon, problem.num_states, problem.num_actions
        layers, cells = 1 if self.pooled else steps, states * actions
        zeros = jnp.zeros((layers, cells))
        blank = ModelState(
            policy=jnp.zeros((steps, states), jnp.int32),
            q=jnp.full((steps, states, actions), steps, float),
            v=jnp.repeat(problem.cap(jnp.arange(steps + 1.0))[:, None], states, 1),
            visits=jnp.zeros((steps, states, actions), jnp.int32),
            arrivals=jnp.zeros((steps, states), jnp.int32),
            model=Model(jnp.zeros((layers, states, cells), jnp.int32), zeros, zeros),
        )
        return self._replan(blank, problem, key)

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        h, (x, a, r, y) = jnp.arange(problem.horizon, dtype=jnp.int32), trajectory
        layer, cell = 0 * h if self.pooled else h, x * problem.num_actions + a
        moves, reward_sums, n = state.model
        counted = state._replace(
            visits=state.visits.at[h, x, a].add(1),
            arrivals=state.arrivals.at[h, y].add(1),
            model=Model(
                moves.at[layer, y, cell].add(1),
                reward_sums.at[layer, cell].add(r),
                n.at[layer, cell].add(1),
            ),
        )
        return self._replan(counted, problem, key)

    def _replan(self, state: ModelState, problem: Problem, key: Array) -> ModelState:
        plan_key, ties_key = jax.random.split(key)
        q, v = self.plan(state, problem, plan_key)
        policy = greedy(q.reshape(-1, problem.num_actions), self.ties, ties_key, TIE_TOLERANCE)
        return state._replace(
            policy=policy.reshape(state.policy.shape), q=q.reshape(state.q.shape), v=v
        )


def backward_induction(
    q_at: Callable[[Array, Array], Array], problem: Problem, ceiling: float = jnp.inf
) -> tuple[Array, Array]:
    """Q and V from `q_at(step, next_values)` `[C]`, with V = min(ceiling, max_a Q)."""

    def best(q: Array) -> Array:
        return jnp.minimum(row_max(q.reshape(-1, problem.num_actions)), ceiling)

    def back(next_values: Array, step: Array) -> tuple[Array, Array]:
        q = q_at(step, next_values)
        return best(q), q

    end, steps = jnp.zeros(problem.num_states), jnp.arange(problem.horizon, dtype=jnp.uint32)
    q = lax.scan(back, end, steps, reverse=True)[1]
    return q, jnp.append(best(q), end).reshape(-1, problem.num_states)


def caps(problem: Problem) -> Array:
    """H − h, as `[H, 1]`."""
    return jnp.asarray(problem.cap(jnp.arange(float(problem.horizon))))[:, None]


def at(table: Array, step: Array) -> Array:
    """The layer of `[T, ...]` that serves `step`."""
    return table[step if len(table) > 1 else 0]


def weighted_sum(weights: Array, step: Array, values: Array) -> Array:
    """Σ_y weights[step, y] · values[y], for weights `[T, S, C]` and values `[S]` or `[S, C]`."""

    def add(y: Any, total: Array) -> Array:
        return total + weights[step if len(weights) > 1 else 0, y].astype(float) * values[y]

    return fold(len(values), add, jnp.zeros(weights.shape[-1]))
