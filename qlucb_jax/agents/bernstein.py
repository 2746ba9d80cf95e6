"""Q-learning with UCB-Bernstein."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax import theory
from qlucb_jax._checks import within
from qlucb_jax.agents.cell_protocol import CellAgent, Visit
from qlucb_jax.agents.formulas import running_moments, towards
from qlucb_jax.agents.protocol import Entries, Greedy, Problem
from qlucb_jax.theory.bounds import log_term


@dataclass(frozen=True)
class UCBBernstein(CellAgent, Greedy):
    """Jin et al. (2018), Algorithm 2, which is Remark 6 of the notes.

    Regret is Õ(√(H⁴SAK) + √(H⁹S³A³)). The paper gives no constants, so no default is certified:
    `c_hoeffding` = 2 matches the certified Hoeffding bonus, and `c_bernstein` copies it. With the
    two equal, the variance plays no part until t > H⁴SAι.

    The paper averages bonuses b_t = (β_t − (1 − α_t)β_{t−1}) / 2α_t, which cancel badly. Their
    average is β_t / 2, so that is added to an average without bonuses.

    Attributes:
        bonus_scale: Multiplies the bonus.
        delta: The δ in ι = ln(SAHK/δ).
        planned_episodes: The K in ι. By default, the run's `episodes`.
        c_bernstein: The constant of the bonus that uses the variance.
        c_hoeffding: The constant of the Hoeffding bonus. The smaller of the two bonuses is used.
    """

    bonus_scale: float = 1.0
    delta: float = 0.05
    planned_episodes: int | None = None
    c_bernstein: float = 2.0
    c_hoeffding: float = 2.0

    standard_fields = ("bonus_scale", "delta")

    def __post_init__(self) -> None:
        super().__post_init__()
        within("c_bernstein", self.c_bernstein)
        within("c_hoeffding", self.c_hoeffding)

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        return {"q": problem.horizon, "average": 0.0, "mean": 0.0, "m2": 0.0}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        problem, t, horizon = visit.problem, visit.t, float(visit.problem.horizon)
        moments = running_moments(cell, visit.next_value, t)
        iota, inverse = log_term(problem, self.planned_episodes, self.delta, jnp), 1 / t
        variance, ratio = moments["m2"] * inverse, iota * inverse
        lower_order = (horizon**7 * problem.num_states * problem.num_actions) ** 0.5 * ratio
        beta = self.bonus_scale * jnp.minimum(
            self.c_bernstein * (jnp.sqrt(horizon * (variance + horizon) * ratio) + lower_order),
            self.c_hoeffding * jnp.sqrt(horizon**3 * iota) / jnp.sqrt(t),
        )
        alpha = theory.step_size(t, problem.horizon)
        average = towards(cell["average"], visit.reward + visit.next_value, alpha)
        return {"q": average + beta / 2, "average": average, **moments}

    def value(self, best_q: Array, entries: Entries, step: Array, problem: Problem) -> Array:
        return jnp.minimum(best_q, problem.horizon)
