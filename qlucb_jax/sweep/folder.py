"""The files in an output folder. docs/sweeps.md gives the format."""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax.sweep.group import Variable
from qlucb_jax.sweep.results import Arrays, Outline, Piece

FORMAT_VERSION = 1
MANIFEST, RESULTS, PARTS, STATES = "experiment.json", "results.nc", "parts", "states"
_HASHED = re.compile(r"[0-9a-f]{64}\.nc")


class DamagedError(ValueError):
    """A file does not match its checksum."""


def write_atomically(path: Path, content: Any) -> None:
    """After a crash or a full disk, `path` is either whole or as it was."""
    scratch = path.with_name(f".{path.name}.tmp")
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(
            error.errno, f"{error.strerror}: fix that and run again to resume", str(path)
        ) from None
    finally:
        scratch.unlink(missing_ok=True)


def write_manifest(folder: Path, outline: Outline) -> None:
    body = {
        "frame": outline.frame.to_dict(),
        "variables": outline.variables,
        "keys": outline.keys.tolist(),
    }
    manifest = {
        "format_version": FORMAT_VERSION,
        "sha256": _hash(json.dumps(body).encode()),
        **body,
    }
    write_atomically(folder / MANIFEST, json.dumps(manifest).encode())


def read_manifest(folder: Path) -> Outline:
    try:
        body = json.loads((folder / MANIFEST).read_bytes())
        version, checksum = body.pop("format_version"), body.pop("sha256", None)
    except (ValueError, KeyError, AttributeError, TypeError):
        version, checksum, body = FORMAT_VERSION, None, None
    if version != FORMAT_VERSION:
        raise ValueError(f"{folder} has format version {version}: upgrade qlucb_jax to open it")
    if checksum != _hash(json.dumps(body).encode()):
        raise DamagedError(
            f"{folder / MANIFEST} is damaged: run the same experiment again to repair it"
        )
    variables = {
        name: Variable(is_recorded, tuple(dims), tuple(shape), dtype)
        for name, (is_recorded, dims, shape, dtype) in body["variables"].items()
    }
    return Outline(xr.Dataset.from_dict(body["frame"]), variables, np.array(body["keys"]))


def to_bytes(dataset: xr.Dataset) -> Any:
    """HDF5 is built in memory, since it can crash the process when a disk fills under it."""
    return dataset.assign_attrs(format_version=FORMAT_VERSION).to_netcdf(engine="h5netcdf")


def write_piece(folder: Path, kind: str, piece: Piece, outline: Outline, device: str) -> Path:
    """Write a piece's variables to PARTS, or its state to STATES, under the hash of the bytes."""
    pair, seed = np.divmod(piece.runs, len(outline.seeds))
    coords = {
        "key": ("run", outline.keys.ravel()[pair].astype("S")),
        "seed": ("run", outline.seeds[seed]),
    }
    data = {}
    for name, values in (piece.variables if kind == PARTS else piece.state).items():
        dims = tuple(f"{name}_{axis}" for axis in range(1, values.ndim))
        if kind == PARTS:
            variable = outline.variables[name]
            dims = (*["episode"] * variable.is_recorded, *variable.dims)
        data[name] = ("run", *dims), values
    attrs = {"reached": piece.reached, "device": device}
    if kind == PARTS:
        coords["episode"] = "episode", piece.record
    content = to_bytes(xr.Dataset(data, coords, attrs))
    path = folder / kind / f"{_hash(content)}.nc"
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, content)
    return path


def hashed_files(folder: Path, kind: str) -> Iterator[Path]:
    return (path for path in sorted((folder / kind).glob("*.nc")) if _HASHED.fullmatch(path.name))


def read_file(path: Path) -> xr.Dataset:
    content = path.read_bytes()
    if _hash(content) != path.stem:
        raise DamagedError(f"{path} is damaged")
    return xr.load_dataset(io.BytesIO(content), engine="h5netcdf")


class Locator:
    """Finds stored runs, which are named by content and seed, among an experiment's."""

    def __init__(self, outline: Outline) -> None:
        self._seeds = outline.frame.indexes["seed"]
        self._keys, self._pairs = np.sort(outline.keys, None), np.argsort(outline.keys, None)

    def rows_and_runs(self, stored: xr.Dataset) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The file's rows that belong, and their runs. Equal agents or MDPs share a row."""
        keys, seed = (
            stored["key"].values.astype(str),
            self._seeds.get_indexer(stored["seed"].values),
        )
        first, end = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
        counts = np.where(seed >= 0, end - first, 0)
        rows = np.repeat(np.arange(len(keys)), counts)
        match = first[rows] + np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        return rows, self._pairs[match] * len(self._seeds) + seed[rows]

    def piece(self, stored: xr.Dataset) -> Piece:
        rows, runs = self.rows_and_runs(stored)
        return Piece(
            runs, int(stored.attrs["reached"]), stored["episode"].values, arrays(stored, rows), {}
        )


def arrays(stored: xr.Dataset, rows: NDArray[np.intp]) -> Arrays:
    return {str(name): values.values[rows] for name, values in stored.data_vars.items()}


def _hash(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()
