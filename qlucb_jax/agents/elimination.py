"""What agents that eliminate actions share."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax import theory
from qlucb_jax._loops import row_max, row_sum
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.formulas import hoeffding_bonus, towards
from qlucb_jax.agents.protocol import AgentState, Entries, Greedy, Problem, greedy
from qlucb_jax.planning import TIE_TOLERANCE
from qlucb_jax.theory.bounds import log_term


@dataclass(frozen=True)
class Eliminating(CellAgent, Greedy):
    """Keeps an interval for each Q, plays the widest, and drops actions that are surely worse.

    The upper end is the entry "q". A state is decided once only one of its actions is live.
    """

    bonus_scale: float = 1.0
    delta: float = 0.05
    planned_episodes: int | None = None

    standard_fields = ("bonus_scale", "delta")

    def iota(self, problem: Problem) -> Array:
        """The logarithm in the bonus."""
        return jnp.asarray(log_term(problem, self.planned_episodes, self.delta, jnp))

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        return {"q": problem.horizon, "lower": 0.0}

    def initial_entries(self, step: Array, problem: Problem) -> Entries:
        return {"upper": problem.horizon, "lower": 0.0, "live": jnp.ones(problem.num_actions)}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        alpha = theory.step_size(visit.t, visit.problem.horizon)
        bonus = hoeffding_bonus(self.bonus_scale, self.iota(visit.problem), visit.t, visit.problem)
        optimistic = visit.reward + visit.next_estimate("upper") + bonus
        pessimistic = visit.reward + visit.next_estimate("lower") - bonus
        return {
            "q": towards(cell["q"], optimistic, alpha),
            "lower": towards(cell["lower"], pessimistic, alpha),
        }

    def update_from_row(self, row: Row, visit: Visit) -> Entries:
        is_live = row.entries["live"] > 0
        upper = row_max(jnp.where(is_live, row.cells["q"], -jnp.inf))
        lower = jnp.maximum(row_max(jnp.where(is_live, row.cells["lower"], -jnp.inf)), 0)
        # Noisy rewards can push every upper end below 0, and one action must stay.
        stays = row.cells["q"] >= jnp.minimum(lower, upper)
        return {
            "upper": jnp.minimum(upper, row.problem.horizon),
            "lower": lower,
            "live": is_live & stays,
        }

    def value(self, best_q: Array, entries: Entries, step: Array, problem: Problem) -> Array:
        return jnp.asarray(entries["upper"])

    def act_on_row(self, row: Row, key: Array) -> Array:
        widths = jnp.where(row.entries["live"] > 0, row.cells["q"] - row.cells["lower"], -jnp.inf)
        return greedy(widths, self.ties, key, TIE_TOLERANCE)

    def report_counters(self, state: AgentState, problem: Problem) -> Entries:
        return {
            "eliminated_actions": (state.entries["live"] == 0).sum(),
            "decided_states": is_decided(state.entries).sum(),
        }


def is_decided(entries: Entries) -> Array:
    return row_sum(entries["live"]) == 1
