"""What a model-free agent is: a rule for one cell, and what that rule can see."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from qlucb_jax._loops import row_max
from qlucb_jax.agents.protocol import Agent, Entries, Problem, greedy


class Row(NamedTuple):
    """One state (h, x), with the cells of all its actions."""

    problem: Problem
    step: Array
    state: Array
    cells: Entries  # each [A, ...], with "q" among them
    visits: Array  # [A], as floats
    entries: Entries  # the state's own
    episode: Array | None = None  # the one about to be played, if the agent `acts_by_episode`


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
    episode: Array  # from 1, among those that the agent remembers
    is_last: Array  # whether the episode ends with this step
    row: Row  # that of (h, x)

    def next_estimate(self, name: str) -> Array:
        """The next state's entry that estimates its value. After the last step, that is known."""
        return jnp.where(self.is_last, self.next_value, self.next_entries[name])


@dataclass(frozen=True)
class CellAgent(Agent, ABC):
    """A model-free agent: a rule for the one cell that a step visits.

    The engine keeps the tables and the visit counts. Only `update_cell` is required. Each of the
    last three methods sees more than an earlier one, which it calls by default.
    """

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        """A cell's entries before any visit. The policy is formed from the one named "q"."""
        return {"q": problem.cap(step)}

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

    def pass_back(self, entries: Entries, reward: Array, next_entries: Entries) -> Entries:
        """What the step before this one gets as its `next_entries`: by default, this state's.

        It is called from the last step to the first, so a target can span several steps. If the
        episode ends early, its last `reward` includes the value of that end.
        """
        return entries

    @property
    def acts_by_episode(self) -> bool:
        """Whether `act_on_row` reads `row.episode`. If so, it is asked anew in every state."""
        return False

    def initial_cell_at(
        self, step: Array, state: Array, action: Array, problem: Problem
    ) -> Entries:
        """`initial_cell`, for entries that depend on the state and the action."""
        return self.initial_cell(step, problem)

    def update_from_row(self, row: Row, visit: Visit) -> Entries:
        """`update_entries`, given the whole row after the cell's update."""
        return self.update_entries(row_max(row.cells["q"]), visit)

    def act_on_row(self, row: Row, key: Array) -> Array:
        """`act`, given the whole row. It is asked at the start, and after each visit."""
        return self.act(row.cells["q"], key)
