"""Optimistic Q-learning with the simplified bonus."""

from dataclasses import dataclass

from jax import Array

from qlucb_jax import theory
from qlucb_jax.agents.cell_protocol import CellAgent, Visit
from qlucb_jax.agents.formulas import simplified_bonus, towards
from qlucb_jax.agents.protocol import Entries, Greedy, Problem


@dataclass(frozen=True)
class OptQL(CellAgent, Greedy):
    """Jin et al.'s (2018) Q-learning with the bonus of Ménard et al.'s (2021) experiments.

    The Õ(√(H⁵SAK)) rate is not proved for this bonus. The defaults are rlberry's, with the bonus
    inside the average; `bonus_outside` adds it afterwards, as Ménard et al. did.

    Attributes:
        bonus_scale: Multiplies the bonus.
        bonus_outside: Whether the bonus is added after the average.
    """

    bonus_scale: float = 1.0
    bonus_outside: bool = False

    standard_fields = ("bonus_scale",)

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        return {"q": problem.cap(step)} | ({"average": 0.0} if self.bonus_outside else {})

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        alpha = theory.step_size(visit.t, visit.problem.horizon)
        bonus = self.bonus_scale * simplified_bonus(visit.t, visit.problem.cap(visit.step))
        target = visit.reward + visit.next_value
        if not self.bonus_outside:
            return {"q": towards(cell["q"], target + bonus, alpha)}
        average = towards(cell["average"], target, alpha)
        return {"q": average + bonus, "average": average}
