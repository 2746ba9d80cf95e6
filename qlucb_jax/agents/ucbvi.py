"""Upper confidence bound value iteration."""

from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from qlucb_jax._checks import one_of
from qlucb_jax.agents.model import ModelAgent, ModelState, at, backward_induction
from qlucb_jax.agents.protocol import Problem
from qlucb_jax.theory.bounds import log_term


@dataclass(frozen=True)
class UCBVI(ModelAgent):
    """Azar, Osband and Munos (2017): value iteration on the empirical model, plus a bonus.

    With pooled counts, regret is Õ(√(H³SAK) + H²S²A) for `bonus="hoeffding"` and
    Õ(√(H²SAK) + H²S²A) for "bernstein", the theorems' bonuses. The defaults are those of Ménard
    et al.'s (2021) experiments, which have no guarantee. Rewards are estimated, not given.

    Attributes:
        bonus_scale: Multiplies the bonus.
        bonus: "simplified", "hoeffding" or "bernstein".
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
        one_of("bonus", self.bonus, ("simplified", "hoeffding", "bernstein"))

    def planning_for(self, episodes: int) -> Self:
        return self if self.bonus == "simplified" else super().planning_for(episodes)

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        model = state.model

        def q_at(step: Array, values: Array) -> Array:
            rewards = model.mean_rewards(step)
            if self.bonus == "simplified":
                root = model.inverse_root(step)
                bonus = jnp.minimum(root + problem.cap(step) * root**2, problem.cap(step))
                return rewards + self.bonus_scale * bonus + model.expect(step, values)
            q = rewards + model.expect(step, values)
            q += self.bonus_scale * self._theorem_bonus(state, step, values, problem)
            previous = state.q[step].ravel()
            return jnp.where(at(model.n, step) > 0, jnp.minimum(q, previous), previous)

        return backward_induction(q_at, problem, problem.horizon)

    def _theorem_bonus(
        self, state: ModelState, step: Array, values: Array, problem: Problem
    ) -> Any:
        model, horizon = state.model, float(problem.horizon)
        n = jnp.maximum(at(model.n, step), 1)
        log = log_term(problem, self.planned_episodes, self.delta / 5, jnp)
        if self.bonus == "hoeffding":
            return 7 * horizon * log / jnp.sqrt(n)
        mean = model.expect(step, values)
        variance = model.expect(step, values, unseen=0, of=lambda value: (value - mean) ** 2)
        error = 100**2 * horizon**3 * problem.num_states**2 * problem.num_actions * log**2
        uncertainty = jnp.minimum(error / state.arrivals[step], horizon**2)
        correction = model.expect(step, uncertainty, ended=0)
        return (
            jnp.sqrt(8 * log * variance / n)
            + 14 * horizon * log / (3 * n)
            + jnp.sqrt(8 * correction / n)
        )
