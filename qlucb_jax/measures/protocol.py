"""What a measure is. Like agents, measures are written for one run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from jax import Array

from qlucb_jax._settings import Settings
from qlucb_jax.agents.protocol import Agent, Entries, Problem
from qlucb_jax.mdps import MDP


class Context(NamedTuple):
    """The run being measured. Q* and V* are on the agent's scale, where rewards lie in [0, 1]."""

    problem: Problem
    agent: Any  # the one that learns, as it is in the current phase
    agent_state: Any  # after the latest update
    mdp: MDP
    q_star: Array  # [H, S, A]
    v_star: Array  # [H + 1, S]
    episode: Array  # the episodes played so far
    regret: Any  # so far, in the MDP's units; None in `update`, or without `needs_regret`
    episode_gap: Any  # the latest term of `regret`


class Episode(NamedTuple):
    """The episode just played, in the MDP's units."""

    states: Array  # [H]
    actions: Array  # [H]
    rewards: Array  # [H]
    next_states: Array  # [H]
    gaps: Array  # [H]: V* − Q* at each step
    policy: Array  # the actions [H, S] or probabilities [H, S, A] that were followed
    switches: Array  # the entries of the policy that will be different in the next episode
    learned_q: Array | None  # [H]: a CellAgent's new Q in the visited cells, on its own scale
    losses: Array | None  # [H]: V* − V^π in the visited states; needs `needs_losses`


class Step(NamedTuple):
    """One step (h, x, a, r, y) of a CellAgent, on the agent's scale."""

    step: Array  # h
    episode: Array
    restarted: Array  # whether the agent forgot everything just before this episode
    t: Array  # visits to (h, x, a), this one included
    reward: Array
    new_q: Array  # Q[h, x, a] after the update
    new_v: Array  # V[h, x] after the update
    v: Array  # V[h, x] before it
    next_v: Array  # V[h + 1, y] before it
    q_star: Array
    v_star: Array
    next_v_star: Array
    loss: Array  # (V* − V^π)[h, x]; needs `needs_losses`
    next_loss: Array  # (V* − V^π)[h + 1, y]


@dataclass(frozen=True)
class Measure(Settings):
    """Something observed of a run: a state, updated each episode and reported at recorded ones."""

    dims: ClassVar[dict[str, tuple[str, ...]]] = {}  # the axes of variables that are not scalars
    needs_regret: ClassVar[bool] = False  # whether `report` or `finish` reads `context.regret`
    needs_losses: ClassVar[bool] = False  # whether every policy must be evaluated in float64

    def check(self, agent: Agent, mdp: MDP) -> None:
        """Raise a ValueError if this agent or MDP cannot be measured."""

    def dims_of(self, name: str, rank: int) -> tuple[str, ...]:
        """The axes of one of this measure's variables. Those that `dims` lacks are numbered."""
        return tuple(self.dims.get(name, (f"{name}_{axis}" for axis in range(rank))))

    def init(self, context: Context) -> Any:
        return ()

    def update(self, state: Any, episode: Episode, context: Context) -> Any:
        return state

    def report(self, state: Any, context: Context) -> Entries:
        """Variables that are kept at each recorded episode."""
        return {}

    def finish(self, state: Any, context: Context) -> Entries:
        """Variables that are kept once, after the last episode."""
        return {}


@dataclass(frozen=True)
class CellMeasure(Measure, ABC):
    """A measure of a CellAgent that keeps numbers for each cell and totals for each step.

    `report` and `finish` get the totals as their state, each of shape `[H]`.
    """

    @abstractmethod
    def initial(self) -> tuple[Entries, Entries]:
        """A cell's entries, at least one, and a step's totals. All are scalars."""

    @abstractmethod
    def visit(
        self, cell: Entries, totals: Entries, step: Step, agent: Any, problem: Problem
    ) -> tuple[Entries, Entries]:
        """The visited cell's new entries, and its step's new totals."""
