"""What an agent is. Agents are written for one run, and see rewards mapped onto [0, 1]."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax._checks import one_of, within
from qlucb_jax._loops import first_at_least, nth_marked, row_argmax, row_max, row_sum
from qlucb_jax._settings import Settings

Entries = dict[str, Any]  # named arrays, kept for one cell (h, x, a) or one state (h, x)
AgentState = Any  # a CellState, or whichever pytree an EpisodeAgent keeps


@jax.tree_util.register_static
@dataclass(frozen=True)
class Problem:
    """All that an agent knows of the MDP in advance."""

    horizon: int
    num_states: int
    num_actions: int
    stationary: bool
    noisy_rewards: bool = False  # if so, they may lie outside [0, 1]
    zero_reward: float | None = None  # if episodes may end early, 0 on the agent's scale

    def cap(self, step: Any) -> Any:
        """H − h, the most that can be earned from `step` on."""
        return float(self.horizon) - step

    def end_value(self, step: Array) -> Array:
        """The value from `step` on of an episode that has ended: 0 in the user's units."""
        return jnp.asarray((self.zero_reward or 0.0) * self.cap(step))


class Trajectory(NamedTuple):
    """One episode. If it ended early, it moved to the state numbered S, and stayed there."""

    states: Array  # [H]
    actions: Array  # [H]
    rewards: Array  # [H]
    next_states: Array  # [H]


@dataclass(frozen=True)
class Agent(Settings):
    """A frozen dataclass of hyperparameters. Subclass `CellAgent`, `EpisodeAgent` or `PhasedAgent`.

    Attributes:
        standard_fields: Which of the fields `delta` and `bonus_scale` have the usual meanings: a
            probability of failure, which `Doubling` shares out among its phases, and a factor of
            at least 0. Those are validated here, as `planned_episodes` and `ties` always are.
    """

    samples_policy: ClassVar[bool] = False  # if so, a start sees only the previous policy
    standard_fields: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        fields = vars(self)
        if "delta" in self.standard_fields:
            within("delta", fields["delta"], 0, 1, closed=False)
        if "bonus_scale" in self.standard_fields:
            within("bonus_scale", fields["bonus_scale"])
        one_of("ties", fields.get("ties", "first"), ("first", "random"))
        for field in dataclasses.fields(self):
            if isinstance(field.default, bool):
                one_of(field.name, fields[field.name], (False, True))
        if fields.get("planned_episodes") is not None:
            within("planned_episodes", fields["planned_episodes"], 1)

    def planning_for(self, episodes: int) -> Self:
        """The agent with its field `planned_episodes`, if that is None, set to `episodes`."""
        if getattr(self, "planned_episodes", episodes) is not None:
            return self
        return dataclasses.replace(self, planned_episodes=episodes)  # type: ignore[call-arg]

    def check(self, problem: Problem, episodes: int) -> None:
        """Raise a ValueError if the agent cannot run on this problem."""

    def report_counters(self, state: AgentState, problem: Problem) -> Entries:
        """Numbers, by name, for the measure "counters". `state` is as `ql.simulate` returns it."""
        return {}

    def note(self, problem: Problem) -> str:
        """What the results should say of how this agent ran, or ""."""
        return ""

    def guarantee(self) -> str:
        """The name of the bound in `ql.theory` that covers this agent, or ""."""
        return ""


@dataclass(frozen=True)
class EpisodeAgent(Agent, ABC):
    """Any other agent: it maps a state and a trajectory to a new state.

    The state is a pytree with an attribute `policy`, the next episode's actions `[H, S]` or
    probabilities `[H, S, A]`. Measures of tables also read `q`, `v` and `visits`.
    """

    handles_endings: ClassVar[bool] = False  # whether `update` knows of the state numbered S

    @abstractmethod
    def init(self, problem: Problem, key: Array) -> AgentState:
        """The state before any episode."""

    @abstractmethod
    def update(
        self, state: AgentState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> AgentState:
        """The state after one more episode."""

    def start_from(self, state: AgentState, problem: Problem, key: Array) -> AgentState:
        """The state in which a run begins from that of a `WarmStart`."""
        return state


@dataclass(frozen=True)
class Greedy(Agent):
    """Adds the field `ties`: "first" takes the lowest best action, and "random" a uniform one."""

    _: KW_ONLY
    ties: str = "first"


def as_entries(entries: Entries) -> Entries:
    """Entries are stored as float64, whatever the agent returns."""
    return {name: jnp.asarray(value, float) for name, value in entries.items()}


def greedy(q: Array, ties: str, key: Array, tolerance: float = 0.0) -> Array:
    """A best action along the last axis.

    Args:
        q: The value of each action.
        ties: "first" takes the lowest of the best actions, and "random" a uniform one.
        key: The random key for that.
        tolerance: How close to the maximum a value must be to tie with it.
    """
    if ties == "first" and not tolerance:
        return row_argmax(q)
    least = row_max(q) - tolerance
    if ties == "first":
        return first_at_least(q, least)
    is_best = (q >= least[..., None]).astype(float)
    return nth_marked(is_best, jax.random.uniform(key, q.shape[:-1]) * row_sum(is_best))
