"""UCB Momentum Q-learning."""

from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from qlucb_jax import theory
from qlucb_jax._checks import one_of
from qlucb_jax.agents.cell_protocol import CellAgent, Visit
from qlucb_jax.agents.formulas import running_moments, simplified_bonus, towards
from qlucb_jax.agents.protocol import Entries, Greedy, Problem
from qlucb_jax.theory.bounds import log_term


@dataclass(frozen=True)
class UCBMQ(CellAgent, Greedy):
    """Ménard, Domingues, Shang and Valko (2021): momentum removes the bias of old targets.

    Regret is Õ(√(H³SAK) + H⁴SA) with `bonus="bernstein"`, the theorem's, from a fixed start.
    The default, "simplified", is the experiments' and has no guarantee. Memory is HS²A a run.

    Attributes:
        bonus_scale: Multiplies the bonus.
        bonus: "simplified" or "bernstein".
        delta: The probability δ of failure in the theorem's bonus.
        planned_episodes: The K in that bonus. By default, the run's `episodes`.
    """

    bonus_scale: float = 1.0
    bonus: str = "simplified"
    delta: float = 0.05
    planned_episodes: int | None = None

    standard_fields = ("bonus_scale", "delta")

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("bonus", self.bonus, ("simplified", "bernstein"))

    def planning_for(self, episodes: int) -> Self:
        return self if self.bonus == "simplified" else super().planning_for(episodes)

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        top = self.initial_entries(step, problem)["v"]
        cell = {"q": top, "average": 0.0, "old_values": jnp.full(problem.num_states, top)}
        return cell if self.bonus == "simplified" else cell | {"mean": 0, "m2": 0, "correction": 0}

    def initial_entries(self, step: Array, problem: Problem) -> Entries:
        return {"v": problem.cap(step if self.bonus == "simplified" else 0)}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        t, horizon = visit.t, visit.problem.horizon
        gamma = horizon * (t - 1) / (t * (horizon + t))
        momentum = gamma * (cell["old_values"][visit.next_state] - visit.next_value)
        average = towards(cell["average"], visit.reward + visit.next_value, 1 / t) - momentum
        old_values = towards(cell["old_values"], visit.next_values, theory.step_size(t, horizon))
        new = {"average": average, "old_values": old_values}
        if self.bonus == "simplified":
            bonus = simplified_bonus(t, visit.problem.cap(visit.step))
        else:
            new |= running_moments(cell, visit.next_value, t)
            new["correction"] = cell["correction"] + t * momentum
            bonus = self._bernstein_bonus(new, t, visit.problem)
        return new | {"q": average + self.bonus_scale * bonus}

    def update_entries(self, best_q: Array, visit: Visit) -> Entries:
        return {"v": jnp.clip(best_q, 0, visit.entries["v"])}

    def value(self, best_q: Array, entries: Entries, step: Array, problem: Problem) -> Any:
        return entries["v"]

    def _bernstein_bonus(self, cell: Entries, t: Array, problem: Problem) -> Any:
        episodes = jnp.maximum(jnp.asarray(self.planned_episodes), 3)  # the theorem needs ln K ≥ 1
        zeta = log_term(problem, 32 * jnp.e * (2 * episodes + 1), self.delta, jnp)
        return (
            2 * jnp.sqrt(cell["m2"] / t * zeta / t)
            + 53.0 * problem.horizon**3 * zeta * jnp.log(episodes) / t
            + cell["correction"] / (problem.horizon * t * jnp.log(episodes))
        )
