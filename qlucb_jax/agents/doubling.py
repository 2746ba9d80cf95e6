"""The doubling trick."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from jax import Array, lax

from qlucb_jax.agents.protocol import Agent, CellAgent, EpisodeAgent, PhasedAgent, Problem


@dataclass(frozen=True)
class Doubling(PhasedAgent):
    """Corollary 4 of the notes: run `agent` afresh for 1, 2, 4, ... episodes, never knowing K.

    Phase j plans for 2^j episodes with δ_j = δ / ((j + 1)(j + 2)), so the failures add up to δ.
    With `expected`, δ_j = 1 / (2H·2^j), which bounds the expected regret instead. Around
    `UCBHoeffding`, regret stays Õ(√(H⁵SAK)).
    """

    expected: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.agent, CellAgent | EpisodeAgent):
            raise ValueError(f"agent must be an agent such as UCBHoeffding(), got {self.agent!r}")
        if getattr(self.agent, "planned_episodes", None) is not None:
            raise ValueError("Doubling sets planned_episodes in each phase: leave it out")

    def phase(self, episode: Array, problem: Problem) -> Agent:
        exponent = 31 - lax.clz(episode)
        j = exponent.astype(float)
        length = (1 << exponent).astype(float)
        changes: dict[str, Any] = {}
        if hasattr(self.agent, "planned_episodes"):
            changes["planned_episodes"] = length
        if "delta" in self.agent.standard_fields:
            share = vars(self.agent)["delta"] / ((j + 1) * (j + 2))
            changes["delta"] = 1 / (2 * problem.horizon * length) if self.expected else share
        return dataclasses.replace(self.agent, **changes)

    def restarts(self, episode: Array) -> Array:
        return (episode > 1) & (lax.population_count(episode) == 1)

    def guarantee(self) -> str:
        covered = type(self) is Doubling and self.agent.guarantee() == "regret_bound"
        return "doubling_bound" if covered else ""
