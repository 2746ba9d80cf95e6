"""The results as they fill in, and the Dataset that they become."""

import json
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from qlucb_jax.engine import Outcome
from qlucb_jax.sweep.plan.outline import AXES, Outline
from qlucb_jax.sweep.store.coverage import Coverage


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
        self.coverage = Coverage(outline)
        self._devices: set[str] = set()

    def add(self, piece: Piece) -> None:
        """Take in a piece, less what a run of another length or release kept beyond this."""
        runs, outcome, device = piece
        is_kept = np.isin(outcome.record, self.outline.record)
        where = self.coverage.add(runs, outcome.record[is_kept])
        for name, values in outcome.variables.items():
            if name not in self._arrays:
                continue
            corner: Any = tuple(map(slice, values.shape[1:]))  # a smaller MDP fills only this
            if name not in self.coverage.finals:
                kept = values if is_kept.all() else values[:, is_kept]
                self._arrays[name][*where, *corner[1:]] = kept
            elif outcome.reached == self.outline.episodes:
                self._arrays[name][runs, *corner] = values
                self.coverage.add_finals(runs)
        if len(runs) and is_kept.any():
            self._devices.add(device)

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
