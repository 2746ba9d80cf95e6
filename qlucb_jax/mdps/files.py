"""MDPs from files."""

import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from qlucb_jax.mdps.arrays import from_arrays
from qlucb_jax.mdps.mdp import MDP
from qlucb_jax.mdps.table import from_csv

_SHORT_NAMES = {"p": "transitions", "r": "rewards"}
_ARRAYS = ("transitions", "rewards", "transition_rewards", "horizon", "start")


def from_file(
    path: str | os.PathLike[str], *, horizon: int | None = None, start: Any = None
) -> MDP:
    """Read an MDP from a `.npz` or `.csv` file. `horizon` and `start` override the file's own.

    A `.npz` holds `transitions` and `rewards` (or `P` and `R`), as `from_arrays` takes them, and
    optionally `horizon` and `start`. A `.csv` has one row a transition, with the columns `state`,
    `action`, `next_state`, `probability`, `reward` and optionally `step`.
    """
    path = Path(path).expanduser()
    readers = {".npz": _from_npz, ".csv": from_csv, ".tsv": from_csv}
    if path.suffix.lower() not in readers:
        raise ValueError(f"{path}: an MDP file must end in .npz, .csv or .tsv")
    try:
        return readers[path.suffix.lower()](path, horizon, start)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _from_npz(path: Path, horizon: int | None, start: Any) -> MDP:
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            names = {_SHORT_NAMES.get(key.lower(), key.lower()): key for key in archive.files}
            arrays: dict[str, Any] = {n: archive[key] for n, key in names.items() if n in _ARRAYS}
        except (zipfile.BadZipFile, ValueError) as error:
            raise ValueError(f"save plain numeric arrays with np.savez ({error})") from None
    if "transitions" not in arrays or len(names) < len(archive.files):
        raise ValueError(
            f"it must hold `transitions` and `rewards`, or `P` and `R`, and holds {archive.files}"
        )
    if ignored := [key for name, key in names.items() if name not in _ARRAYS]:
        warnings.warn(f"{path}: ignoring {ignored}; the names read are {_ARRAYS}", stacklevel=3)
    arrays |= {k: v for k, v in {"horizon": horizon, "start": start}.items() if v is not None}
    steps = [len(arrays[n]) for n, rank in zip(_ARRAYS, (4, 3, 4), strict=False)
             if n in arrays and arrays[n].ndim == rank]  # fmt: skip
    if "horizon" not in arrays and not steps:
        raise ValueError("the file gives no horizon: pass horizon= (--horizon to the command)")
    return from_arrays(**{"horizon": max(steps, default=0)} | arrays, name=path.stem)
