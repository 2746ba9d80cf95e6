"""Turn the runs that remain into tasks."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlucb_jax import engine
from qlucb_jax._checks import USABLE_SHARE
from qlucb_jax.identity.computation import Code
from qlucb_jax.sweep.plan.experiment import Experiment
from qlucb_jax.sweep.plan.groups import Group


class Batch(NamedTuple):
    """One group's share of the experiment, and the tile that it will run in."""

    group: Group
    shape: engine.Shape
    pairs: NDArray[np.intp]  # positions in the group, in order of MDP
    workload: engine.Workload
    numbers: NDArray[np.intp]  # of the same pairs, along the results' (agent, mdp)


class Task(NamedTuple):
    job: engine.Job
    runs: NDArray[np.intp]  # the numbers of the job's runs
    agent_code: Code  # this and the next let a worker check that it has the same code
    observer_code: Code

    def after(self, outcome: engine.Outcome) -> "Task":
        return self._replace(job=self.job._replace(episode=outcome.reached, state=outcome.state))

    def steps(self, episodes: int) -> int:
        return episodes * len(self.runs) * self.job.inputs.mdps.horizon


def batches(experiment: Experiment, hardware: engine.Hardware) -> list[Batch]:
    """Size every group's tile, and refuse one that cannot fit."""
    outline = experiment.outline
    _, mdps, seeds = outline.shape
    shares = [experiment.share.along(axis) for axis in ("agent", "mdp")]
    found = []
    for group in experiment.groups:
        offsets = group.pairs - [share.start for share in shares]
        index, remainder = np.divmod(offsets, [share.step for share in shares])
        pairs = np.flatnonzero(~remainder.any(1))
        if not len(pairs):
            continue
        agent, mdp = index[pairs].T
        _, agents_per_mdp = np.unique(mdp, return_counts=True)
        workload = engine.Workload(
            rules=group.rules,
            inspection=group.inspection,
            widest=group.widest,
            mdps=len(agents_per_mdp),
            runs_per_mdp=int(agents_per_mdp.max()) * seeds,
            gap=outline.episodes // len(outline.record),
        )
        found.append(
            Batch(
                group=group,
                shape=engine.size_tile(workload, hardware),
                pairs=pairs,
                workload=workload,
                numbers=agent * mdps + mdp,
            )
        )
    return found


def fitted(
    experiment: Experiment, batch: Batch, hardware: engine.Hardware, needs: Callable[[Task], int]
) -> Batch:
    """The batch with a tile whose compiled program fits a GPU, which an estimate cannot promise."""
    unstarted = np.zeros(experiment.outline.runs, np.int64)
    allowed = USABLE_SHARE * hardware.memory
    while hardware.platform != "cpu" and batch.shape.tile.runs > 1:
        needed = needs(next(tasks(experiment, batch, unstarted, lambda _: {})))
        if needed <= allowed:
            break
        # Tiles are sized for a quarter of the memory, by their estimate.
        smaller = min(hardware.memory, 4 * batch.shape.bytes) * USABLE_SHARE * allowed / needed
        hardware = hardware._replace(memory=smaller)
        batch = batch._replace(shape=engine.size_tile(batch.workload, hardware))
    return batch


def tasks(
    experiment: Experiment,
    batch: Batch,
    reached: NDArray[np.int64],
    stored_state: Callable[[NDArray[np.intp]], engine.Arrays],
) -> Iterator[Task]:
    """The tasks that take a batch's runs from the episodes they have `reached` to the end."""
    outline = experiment.outline
    group = batch.group
    seeds = outline.seeds
    record = outline.record
    runs = (batch.numbers[:, None] * len(seeds) + np.arange(len(seeds))).ravel()
    pair_of = np.repeat(batch.pairs, len(seeds))
    for episode in np.setdiff1d(reached[runs], [outline.episodes]).tolist():
        waiting = np.flatnonzero(reached[runs] == episode)
        for positions, is_real in engine.cut(group.pairs[pair_of[waiting], 1], batch.shape):
            lanes = waiting[positions]
            own_runs = runs[lanes[is_real]]
            job = engine.Job(
                program_key=group.inspection.program_key,
                shape=batch.shape,
                inputs=group.inputs(
                    pairs=pair_of[lanes.ravel()],
                    seeds=seeds[runs[lanes.ravel()] % len(seeds)],
                    mdps=[experiment.mdps[m] for m in group.pairs[pair_of[lanes[:, 0]], 1]],
                ),
                is_real=is_real.ravel(),
                episode=episode,
                state=stored_state(own_runs) if episode else {},
                record=record,
                keeps_state=outline.keeps_state,
            )
            yield Task(job, own_runs, group.inspection.agent_code, group.inspection.observer_code)
