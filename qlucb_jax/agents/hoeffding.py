"""Q-learning with UCB-Hoeffding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from qlucb_jax import theory
from qlucb_jax._checks import within
from qlucb_jax.agents.cell_protocol import CellAgent, Visit
from qlucb_jax.agents.formulas import towards
from qlucb_jax.agents.protocol import Entries, Greedy, Problem
from qlucb_jax.theory.bounds import covers, log_term


@dataclass(frozen=True)
class UCBHoeffding(CellAgent, Greedy):
    """Jin, Allen-Zhu, Bubeck and Jordan (2018), as in Algorithms 1 and 2 of Chao Tao's notes.

    Regret is Õ(√(H⁵SAK)). The defaults are the theorem's, and explore so much that regret stays
    linear for millions of episodes; a `c1` a few hundred times smaller learns, with no guarantee.

    Attributes:
        c1: The constant in the bonus β_t = c1 √(2H³ι/t), where ι = ln(SAHK/δ).
        delta: The probability δ with which the bound may fail.
        planned_episodes: The K in ι. By default, the run's `episodes`.
        step_size: An optax schedule that replaces (H + 1)/(H + t). It is called with t − 1.
    """

    c1: float = theory.C1
    delta: float = 0.05
    planned_episodes: int | None = None
    step_size: Callable[[Array], Any] | None = None

    standard_fields = ("delta",)

    def __post_init__(self) -> None:
        super().__post_init__()
        within("c1", self.c1)
        if not (self.step_size is None or callable(self.step_size)):
            raise ValueError(
                "step_size must be a schedule, such as optax.constant_schedule(0.1); "
                f"got {self.step_size!r}"
            )

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        return {"q": problem.cap(step)}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        target = visit.reward + visit.next_value + self.bonus(visit.t, visit.problem)
        return {"q": towards(cell["q"], target, self.alpha(visit.t, visit.problem))}

    def bonus(self, t: Array, problem: Problem) -> Any:
        iota = log_term(problem, self.planned_episodes, self.delta, jnp)
        return self.c1 * jnp.sqrt(2.0 * problem.horizon**3 * iota) / jnp.sqrt(t)

    def alpha(self, t: Array, problem: Problem) -> Any:
        if self.step_size is None:
            return theory.step_size(t, problem.horizon)
        return self.step_size(t.astype(jnp.int64) - 1)  # int32 would make optax work in float32

    def guarantee(self) -> str:
        unchanged = type(self) is UCBHoeffding and self.step_size is None
        return "regret_bound" if unchanged and covers(self.c1) else ""
