"""The results as they fill in, and the Dataset that they become."""

import json
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from qlucb_jax.engine import Outcome
from qlucb_jax.sweep.plan.outline import AXES, Outline


class Piece(NamedTuple):
    """An outcome, and whose it is."""

    runs: NDArray[np.intp]
    outcome: Outcome
    device: str


class Results:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        records = len(outline.record)
        self._arrays = {
            name: np.full(
                (outline.runs, *[records] * v.is_recorded, *v.shape), missing(v.dtype), v.dtype
            )
            for name, v in outline.variables.items()
        }
        self._finals = {name for name, v in outline.variables.items() if not v.is_recorded}
        self._is_known = np.zeros((outline.runs, records), bool)
        self._has_finals = np.full(outline.runs, not self._finals)
        self._devices: set[str] = set()

    def add(self, piece: Piece) -> None:
        """Take in a piece, less what a shorter or a longer run kept that this one does not."""
        runs, outcome, device = piece
        record = self.outline.record
        is_kept = np.isin(outcome.record, record)
        columns = np.searchsorted(record, outcome.record[is_kept])
        where: tuple[Any, ...] = runs[:, None], columns
        if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
            where = runs, slice(columns[0], columns[-1] + 1)  # copies whole rows at once
        for name, values in outcome.variables.items():
            corner: Any = tuple(map(slice, values.shape[1:]))  # a smaller MDP fills only this
            if name not in self._finals:
                kept = values if is_kept.all() else values[:, is_kept]
                self._arrays[name][*where, *corner[1:]] = kept
            elif outcome.reached == self.outline.episodes:
                self._arrays[name][runs, *corner] = values
                self._has_finals[runs] = True
        self._is_known[where] = True
        if len(runs) and len(columns):
            self._devices.add(device)

    def is_known(
        self, episode: int, runs: NDArray[np.intp] | slice = slice(None)
    ) -> NDArray[np.bool_]:
        """Whether each run has all that it yields up to `episode`."""
        columns = np.searchsorted(self.outline.record, episode, "right")
        is_known = np.asarray(self._is_known[runs, :columns].all(1))
        return is_known & self._has_finals[runs] if episode == self.outline.episodes else is_known

    def dataset(self) -> xr.Dataset:
        outline = self.outline
        data = {}
        for name, array in self._arrays.items():
            variable = outline.variables[name]
            dims = (*AXES, *["episode"] * variable.is_recorded, *variable.dims)
            data[name] = dims, array.reshape(*outline.shape, *array.shape[1:])
        attrs = {
            **outline.provenance,
            "stream_version": outline.setting.stream_version,
            "measure": json.dumps(outline.setting.measure),
            "start": json.dumps(outline.setting.start),
            "episodes": outline.episodes,
            "device": ", ".join(sorted(self._devices)),
        }
        if shard := outline.setting.shard:
            attrs |= {"shard": str(shard), "shard_axis": shard.axis}
        return with_specification(outline.coordinates.assign(data).assign_attrs(attrs))


def missing(dtype: DTypeLike) -> float:
    """What stands where a smaller MDP has no such step, state or action, or a run is unfinished."""
    return {"f": np.nan, "i": -1}.get(np.dtype(dtype).kind, 0)


def with_specification(results: xr.Dataset) -> xr.Dataset:
    """Repeat the agents, MDPs and seeds in the attributes, as JSON."""
    attrs = {}
    for axis in AXES[:2]:
        columns = {
            str(name): values.values.tolist()
            for name, values in sorted(results.coords.items())
            if values.dims == (axis,)
        }
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        attrs[f"{axis}s"] = json.dumps(
            [{k: v for k, v in row.items() if v == v and v != ""} for row in rows]
        )
    seeds = results["seed"].values
    is_count = np.array_equal(seeds, np.arange(len(seeds)))
    return results.assign_attrs(attrs, seeds=json.dumps(len(seeds) if is_count else seeds.tolist()))
