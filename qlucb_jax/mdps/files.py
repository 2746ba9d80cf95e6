"""MDPs from files."""

import csv
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from qlucb_jax.mdps import array_files
from qlucb_jax.mdps.arrays import read_arrays
from qlucb_jax.mdps.completion import announce
from qlucb_jax.mdps.mdp import MDP, Label

_ARRAY_READERS = {".npz": array_files.read_npz, ".mat": array_files.read_mat}
_TABLES = (".csv", ".tsv", ".txt", ".xlsx")


def from_file(
    path: str | os.PathLike[str],
    *,
    horizon: int | None = None,
    start: ArrayLike | None = None,
    action_axis: int | None = None,
    model: Label | None = None,
) -> MDP | list[MDP]:
    """Read an MDP from arrays (.npz, .mat) or from a table (.csv, .tsv, .txt, .xlsx).

    Arrays are named `transitions` and `rewards`, or `P` and `R`, and are as `from_arrays` takes
    them. A table has one row a transition, with the columns `state`, `action`, `next_state`,
    `probability`, `reward` and optionally `step`, `done` and `model`.

    Args:
        path: The file.
        horizon: The steps in an episode, if the file does not say or is to be overridden.
        start: A state, by its name in a table and by its index in arrays, or a distribution.
        action_axis: For arrays with A = S, which of the three axes is the actions'.
        model: For a table of several models, the one to read, or "all" for a list of them.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    try:
        if suffix in _ARRAY_READERS:
            _refuse_unused("model", model, "tables")
            mdps = [_from_arrays(path, horizon, start, action_axis)]
        elif suffix in _TABLES:
            _refuse_unused("action_axis", action_axis, "arrays")
            mdps = _from_table(path, horizon, start, model)
        else:
            raise ValueError(
                f"an MDP file must end in one of {', '.join((*_ARRAY_READERS, *_TABLES))}"
            )
    except MemoryError:
        raise ValueError(
            f"{path}: it does not fit in the memory that this process may use"
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    announce(mdps)
    return mdps if model == "all" else mdps[0]


def _from_arrays(
    path: Path, horizon: int | None, start: ArrayLike | None, action_axis: int | None
) -> MDP:
    arrays = _ARRAY_READERS[path.suffix.lower()](path)
    own_start = arrays.get("start", 0)
    if path.suffix.lower() == ".mat" and start is None and np.ndim(own_start) == 0 and own_start:
        raise ValueError(
            f"its start is {own_start}, and MATLAB counts states from 1 but Python from 0: pass "
            "start=, counted from 0 (--mdp-set start=N to the command)"
        )
    arrays["horizon"] = arrays.get("horizon") if horizon is None else horizon
    arrays["start"] = own_start if start is None else start
    return read_arrays(**arrays, name=path.stem, action_axis=action_axis)


def _from_table(
    path: Path, horizon: int | None, start: ArrayLike | None, model: Label | None
) -> list[MDP]:
    from qlucb_jax.mdps import sheets, table  # they import pandas

    read = sheets.from_workbook if path.suffix.lower() == ".xlsx" else sheets.from_text
    try:
        return table.from_sheet(read(path), path.stem, horizon=horizon, start=start, model=model)
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"it is not CSV text in UTF-8: save it as CSV UTF-8 ({error})") from None


def _refuse_unused(name: str, value: object, kind: str) -> None:
    if value is not None:
        raise ValueError(f"{name} is only for {kind}: leave it out")
