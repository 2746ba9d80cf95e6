"""UCBVI with one-step planning."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.model import Model, ModelAgent, ModelState
from qlucb_jax.agents.protocol import Problem, Trajectory, simplified_bonus


@dataclass(frozen=True)
class GreedyUCBVI(ModelAgent):
    """Efroni, Merlis, Ghavamzadeh and Mannor (2019): back up only the states that were visited.

    Regret is Õ(√(H²SAK)) on a stationary MDP with their bonus. The bonus and defaults here are
    those of Ménard et al.'s (2021) experiments, which have no guarantee. Exact regret needs the
    whole policy, so an episode costs as much as one of UCBVI.
    """

    bonus_scale: float = 1.0

    def initial_values(self, problem: Problem) -> Array:
        return jnp.asarray(problem.cap(jnp.arange(problem.horizon + 1.0)))

    def update(
        self, state: ModelState, trajectory: Trajectory, problem: Problem, key: Array
    ) -> ModelState:
        visited = jnp.arange(problem.horizon), trajectory.states
        v = state.v.at[visited].min(state.q[visited].max(-1))
        return super().update(state._replace(v=v), trajectory, problem, key)

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        def q_at(step: Array, model: Model, values: Array) -> Array:
            bonus = self.bonus_scale * simplified_bonus(model.n, problem.cap(step))
            return model.mean_reward() + model.expect(values, values.mean()) + bonus

        layers = Model(*(jnp.broadcast_to(t, (problem.horizon, *t.shape[1:])) for t in state.model))
        return jax.vmap(q_at)(jnp.arange(problem.horizon), layers, state.v[1:]), state.v
