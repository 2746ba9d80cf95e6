"""Q-learning with a low switching cost."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax import theory
from qlucb_jax._checks import within
from qlucb_jax._loops import row_argmax
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.formulas import hoeffding_bonus, towards
from qlucb_jax.agents.protocol import Entries, Problem
from qlucb_jax.theory.bounds import log_term

_ROUNDING = 1e-9  # of an exponent


@dataclass(frozen=True)
class UCB2(CellAgent):
    """Bai, Xie, Jiang and Wang (2019): learn as Jin et al. do, but change an action only rarely.

    A state takes its greedy action anew at the visits t to a cell that are triggers: all up to
    the first τ(j) = ⌈(1 + η)^j⌉ that reaches `warm_up`, and then each later τ(j). Regret is
    Õ(√(H⁵SAK)), with O(H³SA log K) switches. The default `eta` is the theorem's. The default
    `warm_up` and the rule for triggers are unconfirmed: we could not check them against the paper.
    The default `bonus_scale` is ours and has no guarantee. Ties go to the first action.

    Attributes:
        bonus_scale: The c in the bonus c √(H³ι/t).
        delta: The δ in ι = ln(SAHK/δ).
        planned_episodes: The K in ι. By default, the run's `episodes`.
        eta: How fast triggers thin out. By default, 1 / 2H(H + 1).
        warm_up: By default, 10H². At K or more, the agent is Jin et al.'s.
    """

    bonus_scale: float = 1.0
    delta: float = 0.05
    planned_episodes: int | None = None
    eta: float | None = None
    warm_up: float | None = None

    standard_fields = ("bonus_scale", "delta")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eta is not None:
            within("eta", self.eta, closed=False)
        if self.warm_up is not None:
            within("warm_up", self.warm_up, 1)

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        return {"q": problem.horizon}

    def initial_entries(self, step: Array, problem: Problem) -> Entries:
        return {"action": -1}  # none is held yet

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        iota = log_term(visit.problem, self.planned_episodes, self.delta, jnp)
        bonus = hoeffding_bonus(self.bonus_scale, iota, visit.t, visit.problem)
        alpha = theory.step_size(visit.t, visit.problem.horizon)
        return {"q": towards(cell["q"], visit.reward + visit.next_value + bonus, alpha)}

    def update_from_row(self, row: Row, visit: Visit) -> Entries:
        is_trigger = self._is_trigger(visit.t, row.problem.horizon)
        return {"action": jnp.where(is_trigger, row_argmax(row.cells["q"]), row.entries["action"])}

    def value(self, best_q: Array, entries: Entries, step: Array, problem: Problem) -> Array:
        return jnp.minimum(best_q, problem.horizon)

    def act_on_row(self, row: Row, key: Array) -> Array:
        held = row.entries["action"].astype(jnp.int32)
        return jnp.where(held < 0, row_argmax(row.cells["q"]), held)

    def _is_trigger(self, t: Array, horizon: int) -> Array:
        growth = jnp.log1p(1 / (2 * horizon * (horizon + 1)) if self.eta is None else self.eta)
        warm_up = 10.0 * horizon**2 if self.warm_up is None else self.warm_up
        last_of_warm_up = jnp.ceil(jnp.log(warm_up) / growth - _ROUNDING)
        # t is τ(j) for the least j with (1 + η)^j > t − 1, if that power is at most t.
        j = jnp.floor(jnp.log(t - 1) / growth + _ROUNDING) + 1
        return (j <= last_of_warm_up) | (j <= jnp.log(t) / growth + _ROUNDING)
