"""The doubling trick."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from jax import Array, lax

from qlucb_jax.agents.phases import PhasedAgent, learner_of
from qlucb_jax.agents.protocol import Agent, Problem


@dataclass(frozen=True)
class Doubling(PhasedAgent):
    """Corollary 4 of the notes: run `agent` afresh for 1, 2, 4, ... episodes, never knowing K.

    Phase j plans for 2^j episodes with δ_j = δ / ((j + 1)(j + 2)), so the failures add up to δ.
    With `expected`, δ_j = 1 / (2H·2^j), which bounds the expected regret instead. Around
    `UCBHoeffding`, regret stays Õ(√(H⁵SAK)).

    Attributes:
        agent: Any agent, without `planned_episodes`.
        expected: Whether to bound the expected regret.
    """

    expected: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if getattr(learner_of(self.agent), "planned_episodes", None) is not None:
            raise ValueError("Doubling sets planned_episodes in each phase: leave it out")

    def planning_for(self, episodes: int) -> Self:
        return self

    def phase(self, episode: Array, problem: Problem) -> Agent:
        j = _phase_number(episode).astype(float)
        length = (1 << _phase_number(episode)).astype(float)

        def with_its_share(agent: Agent) -> Agent:
            if isinstance(agent, PhasedAgent):
                return agent.around(with_its_share(agent.agent))
            if "delta" not in agent.standard_fields:
                return agent
            share = vars(agent)["delta"] / ((j + 1) * (j + 2))
            delta = 1 / (2 * problem.horizon * length) if self.expected else share
            return dataclasses.replace(agent, delta=delta)  # type: ignore[call-arg]

        return with_its_share(self.agent).planning_for(length)  # type: ignore[arg-type]

    def episode_in_phase(self, episode: Array) -> Array:
        return episode + 1 - (1 << _phase_number(episode))

    def restarts(self, episode: Array) -> Array:
        return (episode > 1) & (lax.population_count(episode) == 1)

    def guarantee(self) -> str:
        covered = type(self) is Doubling and self.agent.guarantee() == "regret_bound"
        return "doubling_bound" if covered else ""


def _phase_number(episode: Array) -> Array:
    return 31 - lax.clz(episode)
