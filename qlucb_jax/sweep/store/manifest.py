"""The files that say which experiment a folder holds."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from qlucb_jax.sweep.plan.outline import Outline, Setting, Shard, Variable
from qlucb_jax.sweep.store import format_1
from qlucb_jax.sweep.store.files import FORMAT_VERSION, DamagedError, checksum, write_atomically

MANIFEST = "experiment.json"  # the last call that finished or, until one has, the latest
ATTEMPT = "experiment.unfinished.json"  # a later call that has not finished


class Manifest(NamedTuple):
    outline: Outline
    is_finished: bool
    format_version: int = FORMAT_VERSION


def write(path: Path, outline: Outline, *, is_finished: bool) -> None:
    body = {
        "is_finished": is_finished,
        "coordinates": outline.coordinates.to_dict(),
        "variables": outline.variables,
        "setting": outline.setting._asdict(),
        "keys": outline.keys.tolist(),
        "trace_keys": None if outline.trace_keys is None else outline.trace_keys.tolist(),
        "code": outline.code,
        "provenance": outline.provenance,
    }
    header = {"format_version": FORMAT_VERSION, "sha256": checksum(json.dumps(body).encode())}
    write_atomically(path, json.dumps(header | body).encode())


def read(path: Path) -> Manifest:
    """A manifest of any format up to this one."""
    version, body = _verified(path)
    if version == 1:
        body = format_1.manifest(body, path.parent)
    setting = body["setting"]
    outline = Outline(
        coordinates=xr.Dataset.from_dict(body["coordinates"]),
        variables={
            name: Variable(is_recorded, tuple(dims), tuple(shape), dtype)
            for name, (is_recorded, dims, shape, dtype) in body["variables"].items()
        },
        setting=Setting(
            measure=tuple(setting["measure"]),
            start=setting["start"],
            stream_version=setting["stream_version"],
            shard=setting["shard"] and Shard(*setting["shard"]),
        ),
        keys=np.array(body["keys"]),
        trace_keys=body["trace_keys"] and np.array(body["trace_keys"]),
        code=body["code"],
        provenance=body["provenance"],
    )
    return Manifest(outline, body["is_finished"], version)


def of_folder(folder: Path) -> Manifest:
    try:
        return read(folder / MANIFEST)
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(
            f"{folder} holds no results: give the folder that was passed as out"
        ) from None


def read_if_sound(path: Path) -> Manifest | None:
    try:
        return read(path)
    except (FileNotFoundError, NotADirectoryError, DamagedError):
        return None


def _verified(path: Path) -> tuple[int, dict[str, Any]]:
    damaged = DamagedError(f"{path} is damaged: run the same experiment again to repair it")
    try:
        body = json.loads(path.read_bytes())
        version = body.pop("format_version")
    except (ValueError, KeyError, AttributeError, TypeError):
        raise damaged from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path.parent} has format version {version}: upgrade qlucb_jax to open it"
        )
    if body.pop("sha256", None) != checksum(json.dumps(body).encode()):
        raise damaged
    return version, body
