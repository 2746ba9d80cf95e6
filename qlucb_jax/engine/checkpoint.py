"""Between the engine's layout and each run's `RunState`, as NumPy arrays under public names."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax.agents.model import ModelState
from qlucb_jax.engine.cell_tables import CellTables
from qlucb_jax.engine.episode_learner import EpisodeTables, successors_of
from qlucb_jax.engine.observers import CellColumns
from qlucb_jax.engine.state import TileState
from qlucb_jax.engine.tile import move_axis
from qlucb_jax.mdps import MDP
from qlucb_jax.plain.faults import NEVER
from qlucb_jax.plain.state import RunState, named_leaves

Arrays = dict[str, NDArray[Any]]


def export(state: TileState, mdps: MDP) -> Arrays:
    """Each run's state, on a first axis. A planner's says which next state each slot counts."""
    runs = _by_run(state)
    if isinstance(runs.agent, ModelState):
        runs = runs._replace(agent=runs.agent._replace(successors=_slots(runs.agent, mdps)))
    return named_leaves(runs)


def restore(stored: Arrays, blank: TileState, mdps: MDP) -> TileState:
    """The reverse of `export`, into the layout of `blank`."""
    like = _by_run(blank)
    if isinstance(like.agent, ModelState):
        names = ["agent.counts", *(f"agent.own_counts.{name}" for name in like.agent.own_counts)]
        stored = stored | {
            name: _recounted(stored[name], stored["agent.successors"], like.agent, mdps)
            for name in names
        }
    leaves = [stored[name].astype(x.dtype) for name, x in named_leaves(like).items()]
    runs: RunState = jax.tree.unflatten(jax.tree.structure(like), leaves)
    is_cellular = isinstance(blank.agent, CellTables)
    return TileState(
        agent=CellTables.of(runs.agent)
        if is_cellular
        else EpisodeTables(move_axis(runs.agent, 0, -1)),
        measures={
            name: CellColumns.of(kept) if isinstance(blank.measures[name], CellColumns) else kept
            for name, kept in runs.measures.items()
        },
        regret=runs.regret,
        episode_gap=runs.episode_gap,
        previous=runs.previous,
        faults=jax.tree.map(lambda x: np.full_like(x, NEVER), blank.faults),
    )


def _by_run(state: TileState) -> RunState:
    return RunState(
        agent=state.agent.by_run(),
        measures={
            name: kept.by_run() if isinstance(kept, CellColumns) else kept
            for name, kept in state.measures.items()
        },
        regret=state.regret,
        episode_gap=state.episode_gap,
        previous=state.previous,
    )


def _slots(planners: ModelState, mdps: MDP) -> Any:
    """The next state of each slot, shaped as the counts `[N, T, W, C]` are."""
    runs, _, slots, _ = planners.counts.shape
    if slots == mdps.num_states:
        return np.broadcast_to(np.arange(slots, dtype=np.int32)[:, None], planners.counts.shape)
    by_run = np.repeat(successors_of(mdps), runs // len(mdps.fingerprint), 0)
    return np.broadcast_to(by_run, planners.counts.shape)


def _recounted(
    counts: NDArray[np.int32], successors: NDArray[np.int32], like: ModelState, mdps: MDP
) -> NDArray[np.int32]:
    """Stored counts in the slots of `like`: each goes to the first slot of its next state."""
    run, layer, _, cell = places = np.nonzero(counts)
    slot = successors[places]
    if like.counts.shape[2] != mdps.num_states:
        slot = (_slots(like, mdps)[run, layer, :, cell] == slot[:, None]).argmax(-1)
    recounted = np.zeros(like.counts.shape, np.int32)
    recounted[run, layer, slot, cell] = counts[places]
    return recounted
