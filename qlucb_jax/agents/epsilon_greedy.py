"""Q-learning with ε-greedy exploration."""

from dataclasses import dataclass

from jax import Array

from qlucb_jax import theory
from qlucb_jax._checks import within
from qlucb_jax._loops import row_max, row_sum
from qlucb_jax.agents.protocol import CellAgent, Entries, Problem, Visit, towards


@dataclass(frozen=True)
class EpsilonGreedy(CellAgent):
    """Q-learning (Watkins 1989) from Q = 0, with the step sizes of UCB-Hoeffding.

    Regret is linear, and on a combination lock learning takes a time exponential in H (Jin et al.
    2018). The default is customary: it comes from no theorem or experiment. Each action gets
    ε/A and the best ones share the rest; regret is that of this stochastic policy.
    """

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        within("epsilon", self.epsilon, 0, 1)

    def initial_cell(self, step: Array, problem: Problem) -> Entries:
        return {"q": 0.0}

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        alpha = theory.step_size(visit.t, visit.problem.horizon)
        return {"q": towards(cell["q"], visit.reward + visit.next_value, alpha)}

    def value(self, best_q: Array, entries: Entries, step: Array, problem: Problem) -> Array:
        return best_q

    def act(self, q: Array, key: Array) -> Array:
        is_best = (q == row_max(q)).astype(float)
        return self.epsilon / len(q) + (1 - self.epsilon) * is_best / row_sum(is_best)
