"""UCB-Advantage."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax._checks import within
from qlucb_jax._loops import row_max, row_sum
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.formulas import towards, weighted_moments
from qlucb_jax.agents.protocol import AgentState, Entries, Problem

_AVERAGES = ("reference", "reference_variance", "advantage", "advantage_variance", "target")


@dataclass(frozen=True)
class UCBAdvantage(CellAgent):
    """Zhang, Zhou and Ji (2020): update in stages, and average a reference value over all visits.

    Regret is Õ(√(H³SAK)) for large K, and the policy changes O(H²SA log K) times. The paper asks
    only for large enough constants, so the defaults are ours and have no guarantee. The weights
    (2, 2, 5) in the bonus, its lower-order term and the Hoeffding bonus 2H√(ℓ/m) are unconfirmed:
    we could not check them against the paper. Ties go to the first action.

    Attributes:
        bonus_scale: Multiplies both bonuses.
        delta: The δ in ℓ = ln(2/δ).
        reference_visits: The visits N0 to a state at which its reference is set. By default, SAH⁶ℓ.
    """

    bonus_scale: float = 1.0
    delta: float = 0.05
    reference_visits: float | None = None

    standard_fields = ("bonus_scale", "delta")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reference_visits is not None:
            within("reference_visits", self.reference_visits, 1)

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        stage = {"stage_start": 0, "stage_length": problem.horizon}
        return {"q": problem.cap(step), **stage, **dict.fromkeys(_AVERAGES, 0.0)}

    def initial_entries(self, step: Array, problem: Problem) -> Entries:
        return {"reference": problem.horizon}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        horizon = visit.problem.horizon
        # The reference is averaged over all t visits, and the rest over the m of this stage.
        over_t = 1 / visit.t
        over_m = 1 / (visit.t - cell["stage_start"])
        reference = visit.next_estimate("reference")
        target = visit.reward + visit.next_value
        new = {
            **weighted_moments(cell, "reference", reference, over_t),
            **weighted_moments(cell, "advantage", target - reference, over_m),
            "target": towards(cell["target"], target, over_m),
        }

        log = jnp.log(2 / self.delta)
        root_t = jnp.sqrt(log * over_t)
        root_m = jnp.sqrt(log * over_m)
        bonus = (
            2 * jnp.sqrt(new["reference_variance"]) * root_t
            + 2 * jnp.sqrt(new["advantage_variance"]) * root_m
            + 5 * horizon * sum(root**2 + root * jnp.sqrt(root) for root in (root_t, root_m))
        )
        by_hoeffding = new["target"] + self.bonus_scale * 2 * horizon * root_m
        by_reference = new["reference"] + new["advantage"] + self.bonus_scale * bonus
        q = jnp.minimum(cell["q"], jnp.minimum(by_hoeffding, by_reference))

        length = cell["stage_length"]
        ends_stage = visit.t == cell["stage_start"] + length
        growth = jnp.floor((length + 0.5) / horizon)  # the half keeps rounding out of ⌊length / H⌋
        return new | {
            "q": jnp.where(ends_stage, q, cell["q"]),
            "stage_start": jnp.where(ends_stage, visit.t, cell["stage_start"]),
            "stage_length": jnp.where(ends_stage, length + growth, length),
        }

    def update_from_row(self, row: Row, visit: Visit) -> Entries:
        is_due = row_sum(row.visits) == self._reference_visits(row.problem)
        return {"reference": jnp.where(is_due, row_max(row.cells["q"]), row.entries["reference"])}

    def report_counters(self, state: AgentState, problem: Problem) -> Entries:
        is_settled = state.visits.sum(-1) >= self._reference_visits(problem)
        return {"settled_references": is_settled.sum()}

    def _reference_visits(self, problem: Problem) -> Array:
        if self.reference_visits is not None:
            return jnp.ceil(self.reference_visits)
        cells = problem.num_states * problem.num_actions
        return jnp.ceil(cells * float(problem.horizon) ** 6 * jnp.log(2 / self.delta))
