"""Randomised least-squares value iteration."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from qlucb_jax import variates
from qlucb_jax._checks import one_of
from qlucb_jax.agents.model import ModelAgent, ModelState, at, backward_induction
from qlucb_jax.agents.protocol import Problem


@dataclass(frozen=True)
class RLSVI(ModelAgent):
    """Russo (2019): value iteration on the empirical model, with Gaussian noise in each cell.

    Regret is Õ(H³S^{3/2}√(AK)) with `noise="theorem"`, whose variance in episode k is
    SH³ ln(2HSAk) / 2(n + 1). The default, "simplified", is that of rlberry's experiments and has
    no guarantee: a standard deviation of 1/√(n + 1) + (H − h)/(n + 1), uniform transitions where
    nothing was seen, and V clipped at H.

    Attributes:
        bonus_scale: Multiplies the noise.
        noise: "simplified" or "theorem".
    """

    bonus_scale: float = 1.0
    noise: str = "simplified"

    samples_policy: ClassVar[bool] = True
    standard_fields = ("bonus_scale",)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("noise", self.noise, ("simplified", "theorem"))

    def plan(self, state: ModelState, problem: Problem, key: Array) -> tuple[Array, Array]:
        model = state.model
        simplified = self.noise == "simplified"
        noise = variates.normal(key, (problem.horizon, model.n.shape[1]))
        episode = state.visits[0].sum(dtype=float) + 1

        def q_at(step: Array, values: Array) -> Array:
            n = at(model.visits, step) + 1.0
            if simplified:
                root = lax.rsqrt(n)
                spread = root + problem.cap(step) * root**2
            else:
                log = jnp.log(2 * state.q.size * episode)
                spread = jnp.sqrt(problem.num_states * problem.horizon**3 * log / (2 * n))
            rewards = model.mean_rewards(step) + self.bonus_scale * (spread * noise[step])
            q: Array = rewards + model.expect(step, values, None if simplified else 0)
            return q

        return backward_induction(q_at, problem, problem.horizon if simplified else jnp.inf)
