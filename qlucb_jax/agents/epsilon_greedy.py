"""Q-learning with ε-greedy exploration."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from qlucb_jax import theory
from qlucb_jax._checks import within
from qlucb_jax._loops import row_max, row_sum
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.formulas import towards
from qlucb_jax.agents.protocol import Entries, Problem


@dataclass(frozen=True)
class EpsilonGreedy(CellAgent):
    """Q-learning (Watkins 1989) from Q = 0, with the step sizes of UCB-Hoeffding.

    Regret is linear, and on a combination lock learning takes a time exponential in H (Jin et al.
    2018). The default is customary: it comes from no theorem or experiment. Each action gets
    ε/A and the best ones share the rest; regret is that of this stochastic policy.

    Attributes:
        epsilon: A number, or an optax schedule over episodes, which is called with k − 1.
    """

    epsilon: float | Callable[[ArrayLike], ArrayLike] = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.epsilon):
            within("epsilon", self.epsilon, 0, 1)

    def check(self, problem: Problem, episodes: int) -> None:
        if callable(self.epsilon):
            for episode in (1, episodes):
                within(f"epsilon in episode {episode:,}", self.epsilon(np.int64(episode - 1)), 0, 1)

    @property
    def acts_by_episode(self) -> bool:
        return callable(self.epsilon)

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        return {"q": 0.0}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        alpha = theory.step_size(visit.t, visit.problem.horizon)
        return {"q": towards(cell["q"], visit.reward + visit.next_value, alpha)}

    def value(self, best_q: Array, entries: Entries, step: Array, problem: Problem) -> Array:
        return best_q

    def act(self, q: Array, key: Array) -> Array:
        is_best = (q == row_max(q)).astype(float)
        epsilon = jnp.asarray(self.epsilon)
        return epsilon / len(q) + (1 - epsilon) * is_best / row_sum(is_best)

    def act_on_row(self, row: Row, key: Array) -> Array:
        if not callable(self.epsilon) or row.episode is None:
            return super().act_on_row(row, key)
        count = row.episode.astype(jnp.int64) - 1  # int32 would make optax work in float32
        epsilon = jnp.asarray(self.epsilon(count), float)
        epsilon = jnp.where((epsilon < 0) & (epsilon > -1e-9), 0, epsilon)  # a decay to 0, rounded
        best = dataclasses.replace(self, epsilon=0.0).act(row.cells["q"], key)
        return towards(best, 1 / len(best), epsilon)
