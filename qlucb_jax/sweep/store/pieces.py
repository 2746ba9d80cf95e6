"""The files that hold some runs' variables, or their states."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax.engine import Arrays, Outcome
from qlucb_jax.plain.state import dimensions
from qlucb_jax.sweep.plan.outline import Outline
from qlucb_jax.sweep.store import format_1
from qlucb_jax.sweep.store.files import (
    FORMAT_VERSION,
    DamagedError,
    checksum,
    to_bytes,
    write_atomically,
)
from qlucb_jax.sweep.store.results import Piece

PARTS = "parts"
STATES = "states"
_NAME = re.compile(r"[0-9a-f]{64}(\.v2)?\.nc")  # the release of format 1 passes over ".v2"


class Match(NamedTuple):
    """The rows of a file that belong to an experiment. Equal agents or MDPs share a row."""

    rows: NDArray[np.intp]
    runs: NDArray[np.intp]
    is_whole: bool  # whether all of the file's rows do


class Locator:
    """Finds stored runs, which are named by content and seed, among an experiment's."""

    def __init__(self, outline: Outline) -> None:
        self._seeds = outline.coordinates.indexes["seed"]
        self._pairs = np.argsort(outline.keys, None)
        self._keys = outline.keys.ravel()[self._pairs]

    def knows_a_key(self, stored: xr.Dataset) -> bool:
        return bool(np.isin(np.unique(stored["key"].values).astype(str), self._keys).any())

    def match(self, stored: xr.Dataset) -> Match:
        return self.find(stored["key"].values, stored["seed"].values)

    def find(self, stored_keys: NDArray[np.bytes_], seeds: NDArray[np.int64]) -> Match:
        keys = stored_keys.astype(str)
        seed = self._seeds.get_indexer(seeds)
        first = np.searchsorted(self._keys, keys, "left")
        counts = np.where(seed >= 0, np.searchsorted(self._keys, keys, "right") - first, 0)
        rows = np.repeat(np.arange(len(keys)), counts)
        nth_equal = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        runs = self._pairs[first[rows] + nth_equal] * len(self._seeds) + seed[rows]
        return Match(rows, runs, is_whole=bool(counts.all()))


def write_part(folder: Path, piece: Piece, outline: Outline) -> Path:
    data = {}
    for name, values in piece.outcome.variables.items():
        variable = outline.variables[name]
        data[name] = ("run", *["episode"] * variable.is_recorded, *variable.dims), values
    return _write(
        folder / PARTS, xr.Dataset(data, {"episode": piece.outcome.record}), piece, outline
    )


def write_state(folder: Path, piece: Piece, outline: Outline) -> Path:
    problem = outline.problem(piece.runs[0])
    data = {
        name: (("run", *dimensions(name, values.shape[1:], problem)), values)
        for name, values in piece.outcome.state.items()
    }
    return _write(folder / STATES, xr.Dataset(data), piece, outline)


def files(folder: Path, kind: str) -> list[Path]:
    return [path for path in sorted((folder / kind).glob("*.nc")) if _NAME.fullmatch(path.name)]


def holds_work(folder: Path) -> bool:
    return bool(files(folder, PARTS) or files(folder, STATES))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file, once it is known to match the checksum in its name."""
    with path.open("rb") as file:
        if not path.name.startswith(hashlib.file_digest(file, "sha256").hexdigest()):
            raise DamagedError(f"{path} is damaged")
        file.seek(0)
        yield file


def read(path: Path) -> xr.Dataset:
    with opened(path) as file:
        return xr.load_dataset(file, engine="h5netcdf")


def as_piece(part: xr.Dataset, match: Match) -> Piece:
    outcome = Outcome(
        reached=int(part.attrs["reached"]),
        record=part["episode"].values,
        variables=_arrays(part, match.rows),
        state={},
        latest={},
    )
    return Piece(match.runs, outcome, part.attrs["device"])


def as_state(stored: xr.Dataset, rows: NDArray[np.intp]) -> Arrays:
    arrays = _arrays(stored, rows)
    return format_1.state(arrays) if stored.attrs["format_version"] == 1 else arrays


def _arrays(stored: xr.Dataset, rows: NDArray[np.intp]) -> Arrays:
    return {str(name): values.values[rows] for name, values in stored.data_vars.items()}


def _write(folder: Path, data: xr.Dataset, piece: Piece, outline: Outline) -> Path:
    pair, seed = np.divmod(piece.runs, len(outline.seeds))
    named = data.assign_coords(
        key=("run", outline.keys.ravel()[pair].astype("S")), seed=("run", outline.seeds[seed])
    )
    content = to_bytes(named.assign_attrs(reached=piece.outcome.reached, device=piece.device))
    path = folder / f"{checksum(content)}.v{FORMAT_VERSION}.nc"
    folder.mkdir(exist_ok=True)
    write_atomically(path, content)
    return path
