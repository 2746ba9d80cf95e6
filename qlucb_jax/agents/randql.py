"""Randomised Q-learning."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax import variates
from qlucb_jax._checks import whole, within
from qlucb_jax._settings import static
from qlucb_jax.agents.cell_protocol import CellAgent, Visit
from qlucb_jax.agents.formulas import towards
from qlucb_jax.agents.protocol import Entries, Greedy, Problem


@dataclass(frozen=True)
class RandQL(CellAgent, Greedy):
    """Tiapkin et al. (2023): an ensemble of Q-values explores through random step sizes.

    Regret is Õ(√(H⁵SAK)) for their staged variant. This is the variant of their experiments,
    with its defaults, and has no guarantee.

    Attributes:
        ensemble: The number of Q-values a cell, J.
        prior_count: The weight n0 of the optimistic prior. By default, 1/S.
        kappa: The inflation κ of the step sizes' variance.
    """

    ensemble: int = static(10)
    prior_count: float | None = None
    kappa: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "ensemble", whole("ensemble", self.ensemble))
        within("kappa", self.kappa, closed=False)
        if self.prior_count is not None:
            within("prior_count", self.prior_count, closed=False)

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        return {"q": problem.cap(step), "ensemble": jnp.full(self.ensemble, problem.cap(step))}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        problem = visit.problem
        prior = 1 / problem.num_states if self.prior_count is None else self.prior_count
        n = visit.t + self.kappa * prior
        shapes = jnp.array([[n, (problem.horizon + 1) / self.kappa], [prior, n / self.kappa]])
        logs = variates.log_gamma(visit.key, jnp.repeat(shapes[..., None], self.ensemble, -1))
        trust, rate = variates.beta(*logs)
        target = towards(problem.cap(visit.step), visit.reward + visit.next_value, trust)
        ensemble = towards(cell["ensemble"], target, rate)
        return {"q": jnp.minimum(cell["q"], ensemble.max()), "ensemble": ensemble}
