"""Randomised least-squares value iteration."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from qlucb_jax._checks import one_of
from qlucb_jax.agents.model import ModelAgent, ModelState, backward_induction
from qlucb_jax.agents.protocol import Problem


@dataclass(frozen=True)
class RLSVI(ModelAgent):
    """Russo (2019): value iteration on the empirical model, with Gaussian noise in each cell.

    Regret is Õ(H³S^{3/2}√(AK)) with `noise="theorem"`, whose variance in episode k is
    SH³ ln(2HSAk) / 2(n + 1). The default, "simplified", is that of rlberry's experiments and has
    no guarantee: a standard deviation of 1/√(n + 1) + (H − h)/(n + 1), uniform transitions where
    nothing was seen, and V clipped at H. `bonus_scale` multiplies the noise.
    """

    bonus_scale: float = 1.0
    noise: str = "simplified"

    samples_policy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("noise", self.noise, ("simplified", "theorem"))

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        simplified = self.noise == "simplified"
        normal = jax.random.normal(key, state.q.shape, jnp.float32).astype(float)
        episode = state.visits[0].sum(dtype=float) + 1
        beta = problem.num_states * problem.horizon**3 / 2 * jnp.log(2 * state.q.size * episode)

        def q_at(step: Array, values: Array) -> Array:
            model = state.model.at(step)
            n = model.n + 1
            spread = 1 / jnp.sqrt(n) + problem.cap(step) / n if simplified else jnp.sqrt(beta / n)
            following = model.expect(values, values.mean() if simplified else 0)
            return model.mean_reward() + following + self.bonus_scale * spread * normal[step]

        return backward_induction(q_at, problem, problem.horizon if simplified else jnp.inf)
