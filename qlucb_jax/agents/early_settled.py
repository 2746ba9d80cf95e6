"""Q-learning with an early-settled reference."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax import theory
from qlucb_jax._loops import row_max
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.formulas import towards, weighted_moments
from qlucb_jax.agents.protocol import AgentState, Entries, Greedy, Problem
from qlucb_jax.theory.bounds import log_term

_AVERAGES = ("reference", "reference_variance", "advantage", "advantage_variance")


@dataclass(frozen=True)
class QEarlySettled(CellAgent, Greedy):
    """Li, Shi, Chen and Chi (2021), Q-EarlySettled-Advantage: fix a reference once it is within 1.

    Regret is Õ(√(H³SAK) + H⁶SA). The paper gives no constant, so the default is ours and has no
    guarantee. Q never rises, so too small a bonus can make regret linear.

    Attributes:
        bonus_scale: The constant c in every bonus.
        delta: The δ in ι = ln(SAHK/δ).
        planned_episodes: The K in ι. By default, the run's `episodes`.
    """

    bonus_scale: float = 1.0
    delta: float = 0.05
    planned_episodes: int | None = None

    standard_fields = ("bonus_scale", "delta")

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        estimates = dict.fromkeys(("q", "upper"), problem.horizon)
        return estimates | dict.fromkeys(("lower", "average", *_AVERAGES), 0.0)

    def initial_entries(self, step: Array, problem: Problem) -> Entries:
        return {"reference": problem.horizon, "lower": 0.0, "is_settled": False}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        horizon = float(visit.problem.horizon)
        alpha = theory.step_size(visit.t, visit.problem.horizon)
        reference = visit.next_estimate("reference")
        advantage = visit.next_value - reference
        new = {
            **weighted_moments(cell, "reference", reference, 1 / visit.t),
            **weighted_moments(cell, "advantage", advantage, alpha),
        }

        iota = log_term(visit.problem, self.planned_episodes, self.delta, jnp)
        over_root_t = jnp.sqrt(1 / visit.t)
        unit = self.bonus_scale * jnp.sqrt(iota) * over_root_t
        hoeffding = horizon**1.5 * unit
        spread = jnp.sqrt(new["reference_variance"]) + jnp.sqrt(horizon * new["advantage_variance"])
        lower_order = self.bonus_scale * horizon**2 * iota * over_root_t * jnp.sqrt(over_root_t)

        # The paper averages the bonuses (B′ − (1 − α)B)/α, whose average is B′ = unit · spread.
        target = visit.reward + advantage + new["reference"] + lower_order
        average = towards(cell["average"], target, alpha)
        upper = towards(cell["upper"], visit.reward + visit.next_value + hoeffding, alpha)
        pessimistic = visit.reward + visit.next_estimate("lower") - hoeffding
        return new | {
            "q": jnp.minimum(cell["q"], jnp.minimum(upper, average + unit * spread)),
            "upper": upper,
            "lower": towards(cell["lower"], pessimistic, alpha),
            "average": average,
        }

    def update_from_row(self, row: Row, visit: Visit) -> Entries:
        value = row_max(row.cells["q"])
        lower = jnp.maximum(row.entries["lower"], row_max(row.cells["lower"]))
        was_settled = row.entries["is_settled"] > 0
        return {
            "reference": jnp.where(was_settled, row.entries["reference"], value),
            "lower": lower,
            "is_settled": was_settled | (value - lower <= 1),
        }

    def value(self, best_q: Array, entries: Entries, step: Array, problem: Problem) -> Array:
        return best_q

    def report_counters(self, state: AgentState, problem: Problem) -> Entries:
        return {"settled_references": state.entries["is_settled"].sum()}
