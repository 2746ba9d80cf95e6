"""Between the engine's layout and each run's `RunState`. Both ways work on NumPy arrays too."""

from qlucb_jax.engine.cell_learner import CellTables
from qlucb_jax.engine.observers import CellColumns
from qlucb_jax.engine.state import TileState
from qlucb_jax.plain.state import RunState


def export(state: TileState) -> RunState:
    """Each run's state, on a first axis."""
    return RunState(
        agent=state.agent.by_run() if isinstance(state.agent, CellTables) else state.agent,
        measures={
            name: kept.by_run() if isinstance(kept, CellColumns) else kept
            for name, kept in state.measures.items()
        },
        regret=state.regret,
        episode_gap=state.episode_gap,
        previous=state.previous,
    )


def restore(runs: RunState, blank: TileState) -> TileState:
    """The reverse of `export`. `blank` gives the layout, and faults."""
    return blank._replace(
        agent=CellTables.of(runs.agent) if isinstance(blank.agent, CellTables) else runs.agent,
        measures={
            name: CellColumns.of(kept) if isinstance(blank.measures[name], CellColumns) else kept
            for name, kept in runs.measures.items()
        },
        regret=runs.regret,
        episode_gap=runs.episode_gap,
        previous=runs.previous,
    )
