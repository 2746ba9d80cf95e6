"""How a tile keeps the tables of its CellAgents."""

from typing import NamedTuple

from jax import Array

from qlucb_jax.agents.protocol import Entries
from qlucb_jax.engine.policies import Policies, as_policies
from qlucb_jax.engine.tile import move_axis
from qlucb_jax.plain.cells import CellState

RUN_AXIS = 2


class CellTables(NamedTuple):
    """A CellState for each run. The runs of one (h, x) are adjacent, and so share cache lines."""

    policies: Policies
    cells: Entries  # each [H, S, N, A, ...], with "q" among them
    visits: Array  # [H, S, N, A]
    entries: Entries  # each [H, S, N, ...]

    @classmethod
    def of(cls, state: CellState) -> "CellTables":
        """The reverse of `by_run`."""
        tables = state.cells | {"q": state.q}, state.visits, state.entries
        policies = as_policies(state.policy, actions=state.q.shape[-1])
        return cls(policies, *move_axis(tables, 0, RUN_AXIS))

    def by_run(self) -> CellState:
        """With the runs on the first axis, and without V, which follows from the rest."""
        cells, visits, entries = move_axis((self.cells, self.visits, self.entries), RUN_AXIS, 0)
        return CellState(
            policy=self.policies.by_run(),
            q=cells.pop("q"),
            v=None,  # type: ignore[arg-type]
            visits=visits,
            cells=cells,
            entries=entries,
        )
