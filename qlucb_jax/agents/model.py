"""What model-based agents share: counts of what they saw, and backward induction."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax.agents.protocol import EpisodeAgent, Greedy, Problem, Trajectory, greedy
from qlucb_jax.planning import TIE_TOLERANCE


class Model(NamedTuple):
    """Counts. The first axis has one layer if they are pooled over steps, and H otherwise."""

    moves: Array  # [T, S, A, S]
    reward_sums: Array  # [T, S, A]
    n: Array  # [T, S, A], as floats

    def at(self, step: Array) -> "Model":
        """The layer that serves `step`."""
        return Model(*(table[step if len(table) > 1 else 0] for table in self))

    def mean_reward(self) -> Array:
        return self.reward_sums / jnp.maximum(self.n, 1)

    def expect(self, values: Array, unseen: Any) -> Array:
        """P̂ · values for each state and action, and `unseen` for those never tried."""
        total = weighted_sum(self.moves, values)
        return jnp.where(self.n > 0, total / jnp.maximum(self.n, 1), unseen)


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
        """Q `[H, S, A]` and V `[H + 1, S]` for the next episode."""

    def initial_values(self, problem: Problem) -> Array:
        """V at each step `[H + 1]`, before any planning."""
        return jnp.zeros(problem.horizon + 1)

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
        cells = (1 if self.pooled else steps, states, actions)
        blank = ModelState(
            policy=jnp.zeros((steps, states), jnp.int32),
            q=jnp.full((steps, states, actions), steps, float),
            v=jnp.repeat(self.initial_values(problem)[:, None], states, 1),
            visits=jnp.zeros((steps, states, actions), jnp.int32),
            arrivals=jnp.zeros((steps, states), jnp.int32),
            model=Model(jnp.zeros((*cells, states), jnp.int32), jnp.zeros(cells), jnp.zeros(cells)),
        )
        return self._replan(blank, problem, key)

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        h, (x, a, r, y) = jnp.arange(problem.horizon, dtype=jnp.int32), trajectory
        layer, (moves, reward_sums, n) = 0 * h if self.pooled else h, state.model
        counted = state._replace(
            visits=state.visits.at[h, x, a].add(1),
            arrivals=state.arrivals.at[h, y].add(1),
            model=Model(
                moves.at[layer, x, a, y].add(1),
                reward_sums.at[layer, x, a].add(r),
                n.at[layer, x, a].add(1),
            ),
        )
        return self._replan(counted, problem, key)

    def _replan(self, state: ModelState, problem: Problem, key: Array) -> ModelState:
        plan_key, ties_key = jax.random.split(key)
        q, v = self.plan(state, problem, plan_key)
        return state._replace(policy=greedy(q, self.ties, ties_key, TIE_TOLERANCE), q=q, v=v)


def backward_induction(
    q_at: Callable[[Array, Array], Array], problem: Problem, ceiling: float = jnp.inf
) -> tuple[Array, Array]:
    """Q and V from `q_at(step, next_values)`, with V = min(ceiling, max_a Q)."""

    def back(next_values: Array, step: Array) -> tuple[Array, tuple[Array, Array]]:
        q = q_at(step, next_values)
        values = jnp.minimum(q.max(-1), ceiling)
        return values, (q, values)

    end = jnp.zeros(problem.num_states)
    _, (q, v) = lax.scan(back, end, jnp.arange(problem.horizon), reverse=True)
    return q, jnp.vstack([v, end])


def weighted_sum(weights: Array, values: Array) -> Array:
    """Σ_y weights[..., y] · values[y]."""
    return (weights.astype(float) * jnp.broadcast_to(values, weights.shape)).sum(-1)
