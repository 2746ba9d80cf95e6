"""Where a sweep stands, with all of its shards. Asking changes nothing and delays no writer."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from qlucb_jax.sweep.store import manifest, pieces, presence, tally
from qlucb_jax.sweep.store.folder import shards_begun
from qlucb_jax.sweep.store.manifest import ATTEMPT
from qlucb_jax.sweep.store.tally import Extent, Tally

Stage = Literal["running", "stopped", "damaged", "finished"]
_BY_PRECEDENCE: tuple[Stage, ...] = ("running", "stopped", "damaged", "finished")


class FolderStatus(NamedTuple):
    """The latest call in a folder without shards, or in one shard."""

    stage: Stage
    tally: Tally
    has_finished_call: bool  # this one, or an earlier one


class Status(NamedTuple):
    folders: list[FolderStatus]
    missing_shards: list[int]  # those that have not started, and so are in no total

    @property
    def stage(self) -> Stage:
        stages: list[Stage] = [folder.stage for folder in self.folders]
        if self.missing_shards:
            stages.append("stopped")
        return min(stages, key=_BY_PRECEDENCE.index)

    @property
    def has_finished_call(self) -> bool:
        return not self.missing_shards and all(each.has_finished_call for each in self.folders)

    @property
    def has_recorded_episode(self) -> bool:
        tallies = (folder.tally for folder in self.folders)
        return any(each.reached.max() >= each.outline.record[0] for each in tallies)

    @property
    def saved(self) -> Extent:
        return _total([folder.tally.saved for folder in self.folders])

    @property
    def planned(self) -> Extent:
        return _total([folder.tally.planned for folder in self.folders])

    def regret(self, most_mdps: int) -> pd.DataFrame:
        """The mean regret of the `runs` whose latest recorded `episode` is the same.

        There are rows for each agent and MDP or, with more than `most_mdps`, for each agent.
        """
        runs = pd.concat([_by_run(folder.tally) for folder in self.folders], ignore_index=True)
        by = ["agent", "mdp"] if runs["mdp"].nunique() <= most_mdps else ["agent"]
        groups = runs[runs["episode"] > 0].groupby([*by, "episode"], sort=False)["regret"]
        return groups.agg(runs="size", mean="mean").reset_index()


def read(out: Path) -> Status:
    """The status of the folder that was passed as `out`, or of one shard's own folder."""
    begun = shards_begun(out)
    shards = [path for path in begun if pieces.holds_work(path) or presence.is_running(path)]
    if not shards and not (out / manifest.MANIFEST).exists():
        shards = begun
    if not shards:
        return Status([_of_folder(out)], missing_shards=[])
    folders = list(map(_of_folder, shards))
    found = [shard for each in folders if (shard := each.tally.outline.setting.shard)]
    missing = set(range(found[0].parts)) - {shard.part for shard in found}
    order = np.argsort([shard.part for shard in found])
    return Status([folders[i] for i in order], sorted(missing))


def _of_folder(folder: Path) -> FolderStatus:
    is_running = presence.is_running(folder)  # first, or a call that ends now would seem stopped
    attempt = manifest.read_if_sound(folder / ATTEMPT)
    main = manifest.of_folder(folder)
    latest = attempt or main
    counted = tally.take(folder, latest.outline, with_states=not latest.is_finished)
    stage: Stage = "stopped"
    if is_running:
        stage = "running"
    elif latest.is_finished:
        stage = "finished" if counted.saved == counted.planned else "damaged"
    return FolderStatus(stage, counted, has_finished_call=main.is_finished)


def _total(extents: list[Extent]) -> Extent:
    return Extent(*map(sum, zip(*extents, strict=True)))


def _by_run(counted: Tally) -> pd.DataFrame:
    indexes = counted.outline.coordinates.indexes
    agent, mdp, _ = np.unravel_index(np.arange(counted.outline.runs), counted.outline.shape)
    columns = {
        "agent": indexes["agent"][agent],
        "mdp": indexes["mdp"][mdp],
        "episode": counted.recorded,
        "regret": counted.regret,
    }
    return pd.DataFrame(columns)
