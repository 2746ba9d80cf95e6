"""What model-based agents share: counts of what they saw, and backward induction."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from qlucb_jax._loops import Index, row_max, row_sum, weighted_sum
from qlucb_jax.agents.protocol import EpisodeAgent, Greedy, Problem, Trajectory, greedy
from qlucb_jax.planning import TIE_TOLERANCE


class Model(NamedTuple):
    """Counts for each of C = S · A cells, numbered x · A + a. T is 1 if pooled, and H if not."""

    moves: Array  # [T, S, C]: how often each next state followed
    reward_sums: Array  # [T, C]
    n: Array  # [T, C], as floats
    end_values: Array | None  # [H]: the value after a step that ends the episode, if one can

    def mean_rewards(self) -> Array:
        return self.reward_sums / jnp.maximum(self.n, 1)

    def endings(self) -> Array:
        """How often the episode ended at each cell, as `[T, C]`."""
        return self.n - self.moves.sum(1)

    def expect(
        self,
        step: Array,
        values: Array,
        unseen: ArrayLike | None = None,
        ended: ArrayLike | None = None,
    ) -> Array:
        """P̂ · values `[C]`, for values `[S]` or `[S, C]`.

        A cell never tried gets `unseen`, by default the mean of `values`. The end of an episode
        counts as `ended`, by default its value.
        """
        n = at(self.n, step)
        total = weighted_sum(lambda y: at(self.moves, step, y), values)
        if self.end_values is not None:
            total += at(self.endings(), step) * (self.end_values[step] if ended is None else ended)
        if unseen is None:
            unseen = row_sum(values.T) / len(values)
        return jnp.where(n > 0, total / jnp.maximum(n, 1), unseen)

    def expect_each_step(self, values: Array) -> Array:
        """`expect` for all steps at once: `[H, C]`, from values `[H, S]`."""
        is_pooled = len(self.n) == 1
        layers = jax.tree.map(lambda table: table[:, None], self)
        if is_pooled:
            layers = self._replace(end_values=layers.end_values)
        axis: Any = None if is_pooled else 0
        axes = Model(moves=axis, reward_sums=axis, n=axis, end_values=cast(Any, 0))
        return jax.vmap(Model.expect, (axes, None, 0))(layers, jnp.uint32(0), values)


class ModelState(NamedTuple):
    policy: Array  # [H, S]
    q: Array  # [H, S, A]
    v: Array  # [H + 1, S]
    visits: Array  # [H, S, A]
    arrivals: Array  # [H, S]: how often each step led to each state
    moves: Array  # this and the next two are those of `model`
    reward_sums: Array
    end_values: Array | None = None  # set only while the agent plans

    @property
    def model(self) -> Model:
        visits = self.visits.reshape(len(self.visits), -1)
        is_pooled = len(self.moves) == 1
        n = row_sum(visits.T)[None] if is_pooled else visits
        return Model(self.moves, self.reward_sums, n.astype(float), self.end_values)


@dataclass(frozen=True)
class ModelAgent(EpisodeAgent, Greedy):
    """An agent that counts transitions and plans before each episode.

    With `pooled`, all steps share their counts, which only a stationary MDP allows.
    """

    _: KW_ONLY
    pooled: bool = False

    handles_endings = True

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
        steps = problem.horizon
        states = problem.num_states
        actions = problem.num_actions
        layers = 1 if self.pooled else steps
        blank = ModelState(
            policy=jnp.zeros((steps, states), jnp.int32),
            q=jnp.full((steps, states, actions), steps, float),
            v=jnp.repeat(problem.cap(jnp.arange(steps + 1.0))[:, None], states, 1),
            visits=jnp.zeros((steps, states, actions), jnp.int32),
            arrivals=jnp.zeros((steps, states), jnp.int32),
            moves=jnp.zeros((layers, states, states * actions), jnp.int32),
            reward_sums=jnp.zeros((layers, states * actions)),
        )
        return self._replan(blank, problem, key)

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        x, a, r, y = trajectory
        h = jnp.arange(problem.horizon, dtype=jnp.int32)
        layer = 0 * h if self.pooled else h
        cell = x * problem.num_actions + a
        # The state numbered S, where an ended episode stays, lies outside these tables.
        counted = state._replace(
            visits=state.visits.at[h, x, a].add(1, mode="drop"),
            arrivals=state.arrivals.at[h, y].add(1, mode="drop"),
            moves=state.moves.at[layer, y, cell].add(1, mode="drop"),
            reward_sums=state.reward_sums.at[layer, cell].add(r, mode="drop"),
        )
        return self._replan(counted, problem, key)

    def _replan(self, state: ModelState, problem: Problem, key: Array) -> ModelState:
        plan_key, ties_key = jax.random.split(key)
        may_end = problem.zero_reward is not None
        end_values = problem.end_value(jnp.arange(problem.horizon) + 1) if may_end else None
        q, v = self.plan(state._replace(end_values=end_values), problem, plan_key)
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


def at(table: Array, step: Array, *index: Index) -> Array:
    """The layer of `[T, ...]` that serves `step`, or its part at `index`."""
    return table[step if len(table) > 1 else 0, *index]
