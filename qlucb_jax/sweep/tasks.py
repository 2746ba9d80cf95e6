"""Turn the runs that remain into tasks."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlucb_jax.sweep import tiling
from qlucb_jax.sweep.experiment import Experiment
from qlucb_jax.sweep.group import Group
from qlucb_jax.sweep.hardware import Hardware
from qlucb_jax.sweep.results import AXES, Arrays
from qlucb_jax.sweep.worker import Task


class Batch(NamedTuple):
    """One group's share of the experiment, and the tile that it will run in."""

    group: Group
    shape: tiling.Shape
    pairs: NDArray[np.intp]  # positions in the group, in order of MDP
    numbers: NDArray[np.intp]  # of the same pairs, along the results' (agent, mdp)


def batches(experiment: Experiment, hardware: Hardware) -> list[Batch]:
    """Size every group's tile, and refuse one that cannot fit."""
    outline, found = experiment.outline, []
    _, mdps, seeds = outline.shape
    for group in experiment.groups:
        first, stride = np.array(
            [(experiment.part[a].start, experiment.part[a].step) for a in AXES[:2]]
        ).T
        index, remainder = np.divmod(group.pairs - first, stride)
        (agent, mdp), pairs = index.T, np.flatnonzero(~remainder.any(1))
        if len(pairs):
            counts = np.unique(mdp[pairs], return_counts=True)[1]
            gap = outline.episodes // len(outline.record)
            shape = tiling.choose(group, len(counts), int(counts.max()) * seeds, gap, hardware)
            found.append(Batch(group, shape, pairs, agent[pairs] * mdps + mdp[pairs]))
    return found


def tasks(
    experiment: Experiment,
    batch: Batch,
    reached: NDArray[np.int64],
    stored_state: Callable[[NDArray[np.intp]], Arrays],
) -> Iterator[Task]:
    """The tasks that take a batch's runs from the episodes they have `reached` to the end."""
    outline, group = experiment.outline, batch.group
    seeds, record, keeps_state = outline.seeds, outline.record, outline.keeps_state
    runs = (batch.numbers[:, None] * len(seeds) + np.arange(len(seeds))).ravel()
    pair = np.repeat(batch.pairs, len(seeds))
    for episode in np.setdiff1d(reached[runs], [outline.episodes]).tolist():
        waiting = np.flatnonzero(reached[runs] == episode)
        for positions, is_real in tiling.cut(group.pairs[pair[waiting], 1], batch.shape.tile):
            lanes = waiting[positions]
            mdps = [experiment.mdps[m] for m in group.pairs[pair[lanes[:, 0]], 1]]
            inputs = group.inputs(
                pair[lanes.ravel()], seeds[runs[lanes.ravel()] % len(seeds)], mdps
            )
            own = runs[lanes[is_real]]
            state = stored_state(own) if episode else {}
            yield Task(
                group.program_id,
                batch.shape,
                inputs,
                own,
                is_real.ravel(),
                episode,
                state,
                record,
                keeps_state,
            )
