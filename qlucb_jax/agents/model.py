"""What model-based agents share: their state, and backward induction."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax._loops import Index, fold, row_max, row_sum
from qlucb_jax.agents.counts import Model, at, by_next_state
from qlucb_jax.agents.protocol import Entries, EpisodeAgent, Greedy, Problem, Trajectory, greedy
from qlucb_jax.planning import TIE_TOLERANCE

__all__ = ["Backup", "Model", "ModelAgent", "ModelState", "at", "backward_induction", "caps"]

Backup = Callable[[Array, Array], Array]  # Q `[C]` from a step and the next step's V


class ModelState(NamedTuple):
    policy: Array  # [H, S]
    q: Array  # [H, S, A]
    v: Array  # [H + 1, S]
    visits: Array  # [H, S, A]
    arrivals: Array  # [H, S]: how often each step led to each state
    counts: Array  # this and the rest are those of `model`
    successors: Array | None
    reward_sums: Array
    end_values: Array | None = None  # set only while the agent plans
    reward_squares: Array | None = None  # as `reward_sums`, if the agent asks for them
    own_counts: Entries = {}  # noqa: RUF012 (an agent's further tables, shaped as `counts` is)
    own_sums: Entries = {}  # noqa: RUF012 (and as `reward_sums` is)

    @property
    def model(self) -> Model:
        visits = self.visits.reshape(len(self.visits), -1)
        is_pooled = len(self.counts) == 1
        return Model(
            counts=self.counts,
            successors=self.successors,
            reward_sums=self.reward_sums,
            visits=row_sum(visits.T)[None] if is_pooled else visits,
            end_values=self.end_values,
            num_states=self.v.shape[1],
        )

    def with_dense_counts(self) -> "ModelState":
        """The same state with a slot for every next state."""

        def dense(counts: Array) -> Array:
            return by_next_state(counts, self.successors, num_states=self.v.shape[1])

        return self._replace(
            counts=dense(self.counts),
            own_counts=jax.tree.map(dense, self.own_counts),
            successors=None,
        )

    def slot_of(self, step: Array, cell: Array, y: Array) -> Array:
        """The first slot of each cell that counts the next state y."""
        successors = self.successors
        if successors is None:
            return y
        layer = step if len(successors) > 1 else 0 * step
        last = successors.shape[1] - 1

        def earlier(i: Index, slot: Array) -> Array:
            here = jnp.asarray(last - i, jnp.int32)
            return jnp.where(successors[layer, here + 0 * cell, cell] == y, here, slot)

        return fold(last + 1, earlier, jnp.zeros_like(y))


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

    def init(self, problem: Problem, key: Array, successors: Array | None = None) -> ModelState:
        """The simulator gives the `successors` of a sparse MDP, to save room for counts."""
        steps = problem.horizon
        states = problem.num_states
        actions = problem.num_actions
        layers = 1 if self.pooled else steps
        slots = states if successors is None else successors.shape[1]
        blank = ModelState(
            policy=jnp.zeros((steps, states), jnp.int32),
            q=jnp.full((steps, states, actions), steps, float),
            v=jnp.repeat(problem.cap(jnp.arange(steps + 1.0))[:, None], states, 1),
            visits=jnp.zeros((steps, states, actions), jnp.int32),
            arrivals=jnp.zeros((steps, states), jnp.int32),
            counts=jnp.zeros((layers, slots, states * actions), jnp.int32),
            successors=successors,
            reward_sums=jnp.zeros((layers, states * actions)),
        )
        return self._replan(self.extend_tables(blank), problem, key)

    def extend_tables(self, blank: ModelState) -> ModelState:
        """The empty tables, with any `reward_squares`, `own_counts` and `own_sums` added."""
        return blank

    def start_from(self, state: ModelState, problem: Problem, key: Array) -> ModelState:
        return self._replan(state, problem, key)

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        return self._replan(self.count_episode(state, trajectory, problem), problem, key)

    def count_episode(
        self, state: ModelState, trajectory: Trajectory, problem: Problem
    ) -> ModelState:
        """The tables with one more episode in them."""
        x, a, r, y = trajectory
        h = jnp.arange(problem.horizon, dtype=jnp.int32)
        layer = 0 * h if self.pooled else h
        cell = x * problem.num_actions + a
        # The state numbered S, where an ended episode stays, lies outside these tables.
        if (squares := state.reward_squares) is not None:
            state = state._replace(reward_squares=squares.at[layer, cell].add(r**2, mode="drop"))
        return state._replace(
            visits=state.visits.at[h, x, a].add(1, mode="drop"),
            arrivals=state.arrivals.at[h, y].add(1, mode="drop"),
            counts=state.counts.at[layer, state.slot_of(h, cell, y), cell].add(1, mode="drop"),
            reward_sums=state.reward_sums.at[layer, cell].add(r, mode="drop"),
        )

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
    q_at: Backup, problem: Problem, ceiling: float = jnp.inf
) -> tuple[Array, Array]:
    """Q `[H, C]` and V `[H + 1, S]`, from the last step to the first.

    Args:
        q_at: Gives one step's Q `[C]` from that step and the next step's V `[S]`.
        problem: The MDP's sizes.
        ceiling: The most that V may be.
    """

    def back(next_values: Array, step: Array) -> tuple[Array, tuple[Array, Array]]:
        q = q_at(step, next_values)
        v = jnp.minimum(row_max(q.reshape(-1, problem.num_actions)), ceiling)
        return v, (q, v)

    end = jnp.zeros(problem.num_states)
    steps = jnp.arange(problem.horizon, dtype=jnp.uint32)
    tables: tuple[Array, Array] = lax.scan(back, end, steps, reverse=True)[1]
    q, v = tables
    return q, jnp.vstack([v, end])


def caps(problem: Problem) -> Array:
    """H − h, as `[H, 1]`."""
    return jnp.asarray(problem.cap(jnp.arange(float(problem.horizon))))[:, None]
