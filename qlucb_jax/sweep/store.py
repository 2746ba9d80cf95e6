"""Keep a sweep's work in a folder as it is done, and pick it up again."""

import contextlib
import functools
import os
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax.sweep import folder
from qlucb_jax.sweep.compatibility import objection
from qlucb_jax.sweep.folder import MANIFEST, PARTS, RESULTS, STATES, DamagedError
from qlucb_jax.sweep.results import Arrays, Piece, Results

FLUSH_SECONDS = 2.0  # finished tiles wait this long, so that small ones share a file
_FLUSH_BYTES = 2**26
_OWN_NAMES = (RESULTS, "summary.csv", "regret.png")  # the command writes the last two


def folder_for(out: str | os.PathLike[str], shard: str | None) -> Path:
    path = Path(out).expanduser()
    return path if shard is None else path / f"shard-{shard.replace('/', '-of-')}"


class Keeper(contextlib.AbstractContextManager["Keeper"]):
    """Where a sweep's work goes if it has no folder: into the results alone."""

    def __init__(self, results: Results) -> None:
        self._results, self._outline = results, results.outline
        self.reached = np.zeros(self._outline.runs, np.int64)  # the episodes kept, by run

    def __exit__(self, *_: object) -> None:
        pass

    def add(self, piece: Piece) -> None:
        self._results.add(piece)

    def tick(self) -> None:
        """Called often while the sweep runs."""

    def finish(self) -> xr.Dataset:
        return self._results.dataset()

    def state_of(self, runs: NDArray[np.intp]) -> Arrays:
        """The state from which these runs go on."""
        return {}


class Store(Keeper):
    """The one writer of a folder. Entering it loads what the folder holds into `results`."""

    def __init__(self, out: str | os.PathLike[str], results: Results) -> None:
        super().__init__(results)
        self._folder = folder_for(out, self._outline.frame.attrs.get("shard"))
        self._device = self._outline.frame.attrs["device"]
        self._locator = folder.Locator(self._outline)
        self._states: dict[Path, tuple[int, NDArray[np.intp]]] = {}  # episode and runs, by file
        self._sources: list[Path] = []
        self._source = np.zeros((self._outline.runs, 2), np.intp)  # of each run's state: file, row
        self._read = functools.lru_cache(4)(folder.read_file)
        self._waiting: list[Piece] = []
        self._waiting_bytes, self._flushed = 0, time.monotonic()

    def __enter__(self) -> Self:
        import filelock

        if self._folder.is_file():
            raise ValueError(f"out must be a folder, and {self._folder} is a file")
        self._check_shards()
        self._folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(filelock.FileLock(self._folder / ".lock", timeout=0))
            except filelock.Timeout:
                raise ValueError(
                    f"another run is writing to {self._folder}: wait, or use another folder"
                ) from None
            self._resume()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._flush()

    def add(self, piece: Piece) -> None:
        super().add(piece)
        self._waiting.append(piece)
        self._waiting_bytes += sum(
            x.nbytes for x in (*piece.variables.values(), *piece.state.values())
        )

    def tick(self) -> None:
        if time.monotonic() - self._flushed > FLUSH_SECONDS or self._waiting_bytes > _FLUSH_BYTES:
            self._flush()

    def finish(self) -> xr.Dataset:
        self._flush()
        dataset = super().finish()
        folder.write_atomically(self._folder / RESULTS, folder.to_bytes(dataset))
        return dataset

    def state_of(self, runs: NDArray[np.intp]) -> Arrays:
        files, rows = self._source[runs].T
        order = np.argsort(files, kind="stable")
        found = [
            folder.arrays(self._read(self._sources[i]), rows[files == i]) for i in np.unique(files)
        ]
        return {name: values[np.argsort(order)] for name, values in _concatenate(found).items()}

    def _resume(self) -> None:
        is_described, damaged = self._check_manifest(), []
        devices = set()
        for kind in (PARTS, STATES):
            for path in folder.hashed_files(self._folder, kind):
                try:
                    stored = folder.read_file(path)
                except DamagedError:
                    damaged.append(path)
                    continue
                rows, runs = self._locator.rows_and_runs(stored)
                reached = int(stored.attrs["reached"])
                if len(np.unique(rows)) < stored.sizes["run"] or reached > self._outline.episodes:
                    self._refuse(f"{path.name} holds runs that this call lacks")
                devices.add(stored.attrs["device"])
                if kind == PARTS:
                    self._results.add(self._locator.piece(stored))
                else:
                    self._offer_state(path, reached, rows, runs)
        if not (is_described or devices) and (
            taken := [n for n in (MANIFEST, *_OWN_NAMES) if (self._folder / n).exists()]
        ):
            self._refuse(f"its {taken[0]} would be overwritten")
        if not self._outline.keeps_state:
            self.reached[self._results.is_known(self._outline.episodes)] = self._outline.episodes

        is_done = bool((self.reached == self._outline.episodes).all())
        attrs = self._outline.frame.attrs
        attrs["device"] = ", ".join(sorted(devices if is_done else devices | {self._device}))
        folder.write_manifest(self._folder, self._outline)
        if damaged:
            warnings.warn(
                f"{len(damaged)} damaged files in {self._folder}: computing their runs again",
                stacklevel=4,
            )
        scratch = [
            path for kind in (PARTS, STATES) for path in (self._folder / kind).glob(".*.nc.tmp")
        ]
        for path in (*damaged, *scratch):
            path.unlink(missing_ok=True)

    def _check_shards(self) -> None:
        """A folder holds one whole sweep, or shards of one count."""
        shard = self._outline.frame.attrs.get("shard")
        out, count = (self._folder.parent, shard.split("/")[1]) if shard else (self._folder, None)
        if shard and (out / MANIFEST).exists():
            self._refuse(f"{out} holds a sweep that has no shards")
        for other in out.glob("shard-*-of-*"):
            if other.name.rpartition("-")[2] != count:
                self._refuse(f"there is a {other.name}")

    def _check_manifest(self) -> bool:
        """Refuse another experiment. Without a sound manifest, the parts vouch for the folder."""
        try:
            stored = folder.read_manifest(self._folder)
        except (FileNotFoundError, DamagedError):
            return False
        if reason := objection(stored, self._outline):
            self._refuse(reason)
        return True

    def _refuse(self, reason: str) -> None:
        raise ValueError(
            f"{self._folder} holds another experiment ({reason}). Use another folder, "
            "or read this one with ql.load(path, partial=True)"
        )

    def _offer_state(
        self, path: Path, reached: int, rows: NDArray[np.intp], runs: NDArray[np.intp]
    ) -> None:
        """A run goes on from its latest state up to which no result is missing."""
        is_better = (self.reached[runs] < reached) & self._results.is_known(reached, runs)
        self.reached[runs[is_better]] = reached
        self._source[runs[is_better], 0], self._source[runs[is_better], 1] = (
            len(self._sources),
            rows[is_better],
        )
        self._sources.append(path)
        self._states[path] = reached, runs

    def _flush(self) -> None:
        alike: dict[Any, list[Piece]] = defaultdict(list)
        for piece in self._waiting:
            types = [
                (k, x.shape[1:], x.dtype)
                for k, x in (*piece.variables.items(), *piece.state.items())
            ]
            alike[piece.reached, len(piece.record), *types].append(piece)
        for pieces in (alike[kind] for kind in sorted(alike, key=lambda kind: kind[0])):
            piece = pieces[0]._replace(
                runs=np.concatenate([each.runs for each in pieces]),
                variables=_concatenate([each.variables for each in pieces]),
                state=_concatenate([each.state for each in pieces]),
            )
            if len(piece.record):
                folder.write_piece(self._folder, PARTS, piece, self._outline, self._device)
            if piece.state:
                path = folder.write_piece(self._folder, STATES, piece, self._outline, self._device)
                self._states[path] = piece.reached, piece.runs
            self.reached[piece.runs] = piece.reached
        if alike:
            self._drop_old_states()
        self._waiting, self._waiting_bytes, self._flushed = [], 0, time.monotonic()

    def _drop_old_states(self) -> None:
        for path, (reached, runs) in list(self._states.items()):
            if (self.reached[runs] > reached).all():
                path.unlink(missing_ok=True)
                del self._states[path]


def _concatenate(tables: list[Arrays]) -> Arrays:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
