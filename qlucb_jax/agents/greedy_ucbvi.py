"""UCBVI with one-step planning."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax._loops import row_max
from qlucb_jax.agents.formulas import simplified_bonus
from qlucb_jax.agents.model import ModelAgent, ModelState, caps
from qlucb_jax.agents.protocol import Problem, Trajectory


@dataclass(frozen=True)
class GreedyUCBVI(ModelAgent):
    """Efroni, Merlis, Ghavamzadeh and Mannor (2019): back up only the states that were visited.

    Regret is Õ(√(H²SAK)) on a stationary MDP with their bonus. The bonus and defaults here are
    those of Ménard et al.'s (2021) experiments, which have no guarantee. Exact regret needs the
    whole policy, so an episode costs as much as one of UCBVI.

    Attributes:
        bonus_scale: Multiplies the bonus.
    """

    bonus_scale: float = 1.0

    standard_fields = ("bonus_scale",)

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        h = jnp.arange(problem.horizon)
        x = trajectory.states
        q = state.q[h[:, None], x[:, None], jnp.arange(problem.num_actions)]
        v = state.v.at[h, x].min(row_max(q), mode="drop")
        return super().update(state._replace(v=v), trajectory, problem, key)

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        model = state.model
        rewards = model.mean_rewards() + self.bonus_scale * simplified_bonus(model.n, caps(problem))
        return rewards + model.expect_each_step(state.v[1:]), state.v
