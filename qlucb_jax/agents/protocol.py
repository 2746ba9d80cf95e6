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


class Visit(NamedTuple):
    """One step (h, x, a, r, y). Values and entries are those at the start of the episode."""

    problem: Problem
    step: Array  # h, from 0
    state: Array
    action: Array
    reward: Array
    next_state: Array
    t: Array  # visits to (h, x, a), this one included, as a float
    next_value: Array  # V[h + 1, y], which is 0 after the last step
    next_values: Array  # [S]: all of V[h + 1]
    entries: Entries  # those of (h, x)
    next_entries: Entries  # those of (h + 1, y), which are 0 after the last step
    key: Array


class Trajectory(NamedTuple):
    """One episode. If it ended early, it moved to the state numbered S, and stayed there."""

    states: Array  # [H]
    actions: Array  # [H]
    rewards: Array  # [H]
    next_states: Array  # [H]


@dataclass(frozen=True)
class Agent(Settings):
    """A frozen dataclass of hyperparameters. Subclass one of the three kinds below.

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

    def note(self, problem: Problem) -> str:
        """What the results should say of how this agent ran, or ""."""
        return ""

    def guarantee(self) -> str:
        """The name of the bound in `ql.theory` that covers this agent, or ""."""
        return ""


@dataclass(frozen=True)
class CellAgent(Agent, ABC):
    """A model-free agent: a rule for the one cell that a step visits.

    The engine keeps the tables and the visit counts. Only the first two methods are required.
    """

    @abstractmethod
    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        """A cell's entries before any visit. The policy is formed from the one named "q"."""

    @abstractmethod
    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        """The visited cell's new entries."""

    def initial_entries(self, step: Array, problem: Problem) -> Entries:
        """A state's own entries before any visit."""
        return {}

    def update_entries(self, best_q: Array, visit: Visit) -> Entries:
        """The visited state's new entries, given max_a Q after the cell's update."""
        return visit.entries

    def value(self, best_q: Array, entries: Entries, step: Array, problem: Problem) -> Array:
        """V[h, x], from max_a Q[h, x, a] and the state's entries."""
        return jnp.minimum(best_q, problem.cap(step))

    def act(self, q: Array, key: Array) -> Array:
        """An action, or the probability `[A]` of each, from one state's Q `[A]`."""
        return greedy(q, getattr(self, "ties", "first"), key)


@dataclass(frozen=True)
class EpisodeAgent(Agent, ABC):
    """Any other agent: it maps a state and a trajectory to a new state.

    The state is a pytree with an attribute `policy`, the next episode's actions `[H, S]` or
    probabilities `[H, S, A]`. Measures of tables also read `q`, `v` and `visits`.
    """

    handles_endings: ClassVar[bool] = False  # whether `update` knows of the state numbered S

    @abstractmethod
    def init(self, problem: Problem, key: Array) -> Any: ...

    @abstractmethod
    def update(self, state: Any, trajectory: Trajectory, problem: Problem, key: Array) -> Any: ...


@dataclass(frozen=True)
class PhasedAgent(Agent, ABC):
    """Restarts another agent on a schedule of episodes."""

    agent: Agent

    @abstractmethod
    def phase(self, episode: Array, problem: Problem) -> Agent:
        """The agent, with the hyperparameters that it has in `episode`, counted from 1."""

    @abstractmethod
    def restarts(self, episode: Array) -> Array:
        """Whether the agent forgets everything just before `episode`."""

    def check(self, problem: Problem, episodes: int) -> None:
        self.agent.check(problem, episodes)


@dataclass(frozen=True)
class Greedy(Agent):
    """Adds the field `ties`: "first" takes the lowest best action, and "random" a uniform one."""

    _: KW_ONLY
    ties: str = "first"


def as_entries(entries: Entries) -> Entries:
    """Entries are stored as float64, whatever the agent returns."""
    return {name: jnp.asarray(value, float) for name, value in entries.items()}


def learner_of(agent: Agent) -> Agent:
    """The agent that does the learning."""
    return agent.agent if isinstance(agent, PhasedAgent) else agent


def greedy(q: Array, ties: str, key: Array, tolerance: float = 0.0) -> Array:
    """A best action along the last axis. Values within `tolerance` of the maximum tie."""
    if ties == "first" and not tolerance:
        return row_argmax(q)
    least = row_max(q) - tolerance
    if ties == "first":
        return first_at_least(q, least)
    is_best = (q >= least[..., None]).astype(float)
    return nth_marked(is_best, jax.random.uniform(key, q.shape[:-1]) * row_sum(is_best))


def towards(old: Any, target: Any, rate: Any) -> Any:
    """Move `old` a fraction `rate` of the way to `target`."""
    return old + rate * (target - old)


def running_moments(cell: Entries, value: Array, t: Array) -> Entries:
    """Welford's update of a cell's "mean" and "m2". The variance of the t values is m2 / t."""
    mean = towards(cell["mean"], value, 1 / t)
    return {"mean": mean, "m2": cell["m2"] + (value - cell["mean"]) * (value - mean)}


def simplified_bonus(t: Array, cap: Any) -> Array:
    """min(1/√t + cap/t, cap), the bonus of Ménard et al.'s experiments. It has no guarantee."""
    t = jnp.maximum(t, 1)
    return jnp.minimum(1 / jnp.sqrt(t) + cap / t, cap)
