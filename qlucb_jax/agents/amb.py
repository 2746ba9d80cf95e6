"""Adaptive multi-step bootstrap."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from qlucb_jax.agents.cell_protocol import Row, Visit
from qlucb_jax.agents.elimination import Eliminating, is_decided
from qlucb_jax.agents.protocol import Entries, Problem


@dataclass(frozen=True)
class AMB(Eliminating):
    """Xu, Ma and Du (2021): eliminate actions, and add up real rewards through decided states.

    Regret is logarithmic in K, given the gaps. The paper gives no constant, so the default is ours
    and has no guarantee; Zhang, Zheng and Xue (2026) run it with c = 2, and their refinement with
    c = 1. Elimination is for good, so too small a bonus can make regret linear. The original
    clips Q, so widths tie at H until the bonus has decayed, and `ties` then decides its play.

    Attributes:
        bonus_scale: The c in the bonus c √(H³ι/t).
        delta: The δ in ι = ln(SAK/δ).
        planned_episodes: The K in ι. By default, the run's `episodes`.
        refined: Clip V to [0, H] and leave Q free, as Zhang, Zheng and Xue do to repair the proof.
    """

    refined: bool = False

    def iota(self, problem: Problem) -> Array:
        return super().iota(problem) - jnp.log(problem.horizon)

    def pass_back(self, entries: Entries, reward: Array, next_entries: Entries) -> Entries:
        return entries | {
            end: jnp.where(is_decided(entries), reward + next_entries[end], entries[end])
            for end in ("upper", "lower")
        }

    def update_cell(self, cell: Entries, visit: Visit) -> Entries:
        new = super().update_cell(cell, visit)
        if not self.refined:
            new["q"] = jnp.minimum(new["q"], visit.problem.horizon)
            new["lower"] = jnp.maximum(new["lower"], 0)
        return _unless_decided(visit, new, cell)

    def update_from_row(self, row: Row, visit: Visit) -> Entries:
        return _unless_decided(visit, super().update_from_row(row, visit), row.entries)


def _unless_decided(visit: Visit, new: Entries, old: Entries) -> Entries:
    return {name: jnp.where(is_decided(visit.entries), old[name], new[name]) for name in old}
