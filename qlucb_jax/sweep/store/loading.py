"""`ql.load` and `ql.combine`: read results back."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import xarray as xr

from qlucb_jax.sweep.plan.outline import AXES, Outline
from qlucb_jax.sweep.store import manifest, pieces, presence, tally
from qlucb_jax.sweep.store.files import DamagedError
from qlucb_jax.sweep.store.folder import shards_in
from qlucb_jax.sweep.store.joining import join
from qlucb_jax.sweep.store.manifest import ATTEMPT
from qlucb_jax.sweep.store.results import Results

Source = xr.Dataset | str | os.PathLike[str]


def load(path: str | os.PathLike[str], *, partial: bool = False) -> xr.Dataset:
    """The results of the last call of `run` that finished in a folder, with any shards joined.

    Args:
        path: The folder that was passed as `out`, or a `results.nc`.
        partial: Whether to read the latest call instead, even if it is unfinished or damaged.
            What is missing is then NaN, and the coordinate `finished` marks the whole runs.
    """
    path = Path(path).expanduser()
    if path.is_file():
        results = xr.load_dataset(path, engine="h5netcdf")
        results.attrs.pop("format_version", None)
        return results
    if not (shards := shards_in(path)):
        return _read(path, _outline(path, latest=partial), partial)
    if partial:
        with contextlib.suppress(ValueError):  # only some shards may have begun a later call
            return join([load(shard, partial=True) for shard in shards], allow_gaps=True)
    parts = [_read(shard, _outline(shard, latest=False), partial) for shard in shards]
    return join(parts, allow_gaps=partial)


def combine(results: Iterable[Source] | Source) -> xr.Dataset:
    """Join shards, or results that differ only in their seeds, their MDPs or their agents.

    A run that appears twice, a missing shard, or another start or measure is refused.

    Args:
        results: Datasets, or folders that `run` wrote.
    """
    parts: list[xr.Dataset] = []
    for item in [results] if isinstance(results, xr.Dataset | str | os.PathLike) else results:
        if isinstance(item, xr.Dataset):
            parts.append(item)
        else:
            path = Path(item).expanduser()
            parts += map(load, shards_in(path) or [path])
    if not parts:
        raise ValueError("results is empty: pass the Datasets or folders to join")
    return join(parts, allow_gaps=False)


def _outline(folder: Path, *, latest: bool) -> Outline:
    attempt = manifest.read_if_sound(folder / ATTEMPT) if latest else None
    return (attempt or manifest.of_folder(folder)).outline


def _read(folder: Path, outline: Outline, partial: bool) -> xr.Dataset:
    outline.require_room()
    found = Results(outline)
    locator = pieces.Locator(outline)
    for path in pieces.files(folder, pieces.PARTS):
        try:
            part = pieces.read(path)
        except (DamagedError, FileNotFoundError):  # a call that resumes deletes damaged parts
            continue
        if len((match := locator.match(part)).runs):
            found.add(pieces.as_piece(part, match))
    finished = found.coverage.is_known(outline.episodes)
    if partial:
        return found.dataset().assign_coords(finished=(AXES, finished.reshape(outline.shape)))
    if not finished.all():
        raise ValueError(_how_far(folder, outline))
    return found.dataset()


def _how_far(folder: Path, outline: Outline) -> str:
    counted = tally.take(folder, outline)
    saved = counted.saved
    planned = counted.planned
    fix = "run the same experiment again to finish it"
    if presence.is_running(folder):
        fix = "wait for the call that is running there"
    return (
        f"{folder} holds {saved.episodes:,} of {planned.episodes:,} episodes "
        f"({saved.share_of(planned)} of the steps), and only {saved.runs:,} of {planned.runs:,} "
        "runs are finished"
        + (f"; {counted.damaged} of its files are damaged" if counted.damaged else "")
        + f": {fix}, or use ql.load(path, partial=True)"
    )
