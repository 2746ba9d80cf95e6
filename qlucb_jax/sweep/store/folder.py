"""Keep a sweep's work in a folder as it is done, and pick it up again.

A call only adds files until it finishes. So one that fails leaves the last finished call whole.
"""

import os
import time
import warnings
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import NoReturn, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax.engine import Arrays, Outcome
from qlucb_jax.sweep.plan.outline import Outline
from qlucb_jax.sweep.store import compatibility, files, format_1, manifest, pieces, presence
from qlucb_jax.sweep.store.checkpoints import Checkpoints, StateFile, concatenate
from qlucb_jax.sweep.store.files import FORMAT_VERSION, RESULTS, DamagedError
from qlucb_jax.sweep.store.keeper import Keeper
from qlucb_jax.sweep.store.manifest import ATTEMPT, MANIFEST, Manifest
from qlucb_jax.sweep.store.pieces import PARTS, STATES
from qlucb_jax.sweep.store.results import Piece

FLUSH_SECONDS = 2.0  # finished tiles wait this long, so that small ones share a file
_FLUSH_BYTES = 2**26


def folder_for(out: str | os.PathLike[str], shard: object) -> Path:
    """The folder of a sweep, or of its shard "i/n"."""
    path = Path(out).expanduser()
    return path if shard is None else path / f"shard-{str(shard).replace('/', '-of-')}"


def shards_begun(out: Path) -> list[Path]:
    return sorted(path.parent for path in out.glob(f"shard-*-of-*/{MANIFEST}"))


def shards_in(out: Path) -> list[Path]:
    """Those that hold any work. A call that stored nothing has no claim on the folder."""
    return list(filter(pieces.holds_work, shards_begun(out)))


class Folder(Keeper):
    """The one writer of a folder. Entering it loads what the folder holds of the experiment."""

    def __init__(self, out: str | os.PathLike[str], outline: Outline, device: str) -> None:
        super().__init__(outline, device)
        self._out = Path(out).expanduser()
        self._path = folder_for(out, outline.setting.shard)
        self._checkpoints = Checkpoints(outline.runs)
        self._waiting: list[Piece] = []
        self._waiting_bytes = 0
        self._flushed = time.monotonic()

    def __enter__(self) -> Self:
        if self._path.is_file():
            raise ValueError(f"out must be a folder, and {self._path} is a file")
        self._check_shards()
        self._path.mkdir(parents=True, exist_ok=True)
        self.enter_context(files.locked(self._path))
        try:
            self.enter_context(presence.announced(self._path))
            self._resume()
        except BaseException:
            self.close()
            raise
        self.callback(self._flush)
        return self

    def reached(self) -> NDArray[np.int64]:
        return self._checkpoints.reached.copy()

    def state_of(self, runs: NDArray[np.intp]) -> Arrays:
        return self._checkpoints.state_of(runs)

    def keep(self, runs: NDArray[np.intp], outcome: Outcome) -> None:
        super().keep(runs, outcome)
        self._waiting.append(Piece(runs, outcome, self._device))
        self._waiting_bytes += sum(x.nbytes for x in _arrays(outcome).values())

    def tick(self) -> None:
        if time.monotonic() - self._flushed > FLUSH_SECONDS or self._waiting_bytes > _FLUSH_BYTES:
            self._flush()

    def finish(self) -> xr.Dataset:
        self._flush()
        dataset = super().finish()
        stale = files.UNFINISHED_REPORTS if self._repeats_last_call() else "*"
        for folder in {self._path, self._out}:
            files.remove_summaries(folder, stale)
        if format_1.results_sizes(self._path):
            files.claim(self._path / RESULTS, (self._path / RESULTS).read_bytes())
        files.write_ours(self._path / RESULTS, files.to_bytes(dataset))
        manifest.write(self._path / MANIFEST, self._outline, is_finished=True)
        (self._path / ATTEMPT).unlink(missing_ok=True)
        self._checkpoints.drop_passed(protected_too=True)
        return dataset

    def _resume(self) -> None:
        self._stored = stored = manifest.read_if_sound(self._path / MANIFEST)
        for earlier in filter(None, (manifest.read_if_sound(self._path / ATTEMPT), stored)):
            self._outline = compatibility.recognised(self._outline, earlier.outline)
        reason = stored and compatibility.objection(stored.outline, self._outline)
        if stored and stored.is_finished and reason:
            self._refuse(reason)
        if not stored and (self._path / MANIFEST).exists() and not pieces.holds_work(self._path):
            self._refuse(f"its {MANIFEST} would be overwritten")
        if not (files.is_ours(self._path / RESULTS) or format_1.results_sizes(self._path)):
            raise ValueError(
                f"{self._path / RESULTS} would be overwritten, and is not as qlucb_jax wrote it: "
                "move or delete it, or use another folder"
            )
        super().__enter__()
        damaged = self._load(stored, reason)
        keeps_manifest = stored and (stored.is_finished or stored.format_version < FORMAT_VERSION)
        name = ATTEMPT if keeps_manifest else MANIFEST
        manifest.write(self._path / name, self._outline, is_finished=False)
        if damaged:
            message = f"{len(damaged)} damaged files in {self._path}: computing their runs again"
            warnings.warn(message, stacklevel=4)
        scratch = [
            path for kind in (PARTS, STATES) for path in (self._path / kind).glob(".*.nc.tmp")
        ]
        for path in (*damaged, *scratch):
            path.unlink(missing_ok=True)

    def _load(self, stored: Manifest | None, reason: str | None) -> list[Path]:
        """Take in the stored work that belongs to this call, and return the damaged files."""
        locator = pieces.Locator(self._outline)
        episodes = self._outline.episodes
        coverage = self._results.coverage
        damaged = []
        is_related = []
        for path in pieces.files(self._path, PARTS) + pieces.files(self._path, STATES):
            try:
                content = pieces.read(path)
            except DamagedError:
                damaged.append(path)
                continue
            match = locator.match(content)
            reached = int(content.attrs["reached"])
            if not stored and (not match.is_whole or reached > episodes):
                self._refuse(f"{path.name} holds runs that this call lacks")
            is_related.append(len(match.runs) > 0 or locator.knows_a_key(content))
            if not len(match.runs):
                continue
            if path.parent.name == PARTS:
                self._results.add(pieces.as_piece(content, match))
            elif reached <= episodes:
                is_last_calls = stored is not None and reached == stored.outline.episodes
                is_protected = is_last_calls or content.attrs["format_version"] < FORMAT_VERSION
                file = StateFile(path, reached, match, is_protected)
                self._checkpoints.offer(file, coverage.is_known(reached, match.runs))
        # An unfinished sweep may be corrected, but not replaced by one that has nothing of it.
        if reason and is_related and not any(is_related):
            self._refuse(reason)
        if not self._outline.keeps_state:
            self._checkpoints.reached[coverage.is_known(episodes)] = episodes
        return damaged

    def _repeats_last_call(self) -> bool:
        if self._stored is None or not self._stored.is_finished:
            return False
        return self._stored.outline.coordinates.equals(self._outline.coordinates)

    def _check_shards(self) -> None:
        """A folder holds one whole sweep, or shards of one count."""
        shard = self._outline.setting.shard
        if shard and pieces.holds_work(self._out):
            self._refuse(f"{self._out} holds a sweep that has no shards")
        for other in shards_in(self._out):
            if not (shard and other.name.endswith(f"-of-{shard.parts}")):
                self._refuse(f"there is a {other.name}")

    def _refuse(self, reason: str) -> NoReturn:
        raise ValueError(
            f"{self._path} holds another experiment ({reason}). Use another folder, "
            "or read this one with ql.load(path, partial=True)"
        )

    def _flush(self) -> None:
        alike: dict[Hashable, list[Piece]] = defaultdict(list)
        for piece in sorted(self._waiting, key=lambda piece: piece.outcome.reached):
            types = [(name, x.shape[1:], x.dtype) for name, x in _arrays(piece.outcome).items()]
            alike[piece.outcome.reached, len(piece.outcome.record), *types].append(piece)
        for similar in alike.values():
            self._write(_merged(similar))
        if alike:
            self._checkpoints.drop_passed()
        self._waiting = []
        self._waiting_bytes = 0
        self._flushed = time.monotonic()

    def _write(self, piece: Piece) -> None:
        if len(piece.outcome.record):
            pieces.write_part(self._path, piece, self._outline)
        if piece.outcome.state:
            path = pieces.write_state(self._path, piece, self._outline)
            self._checkpoints.wrote(path, piece.outcome.reached, piece.runs)
        self._checkpoints.reached[piece.runs] = piece.outcome.reached


def _arrays(outcome: Outcome) -> Arrays:
    return outcome.variables | {f"state {name}": x for name, x in outcome.state.items()}


def _merged(similar: list[Piece]) -> Piece:
    outcome = similar[0].outcome._replace(
        variables=concatenate([piece.outcome.variables for piece in similar]),
        state=concatenate([piece.outcome.state for piece in similar]),
    )
    return Piece(np.concatenate([piece.runs for piece in similar]), outcome, similar[0].device)
