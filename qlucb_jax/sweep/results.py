"""The results as they fill in, and the Dataset that they become."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax._checks import fits
from qlucb_jax.sweep.group import Variable

AXES = ("agent", "mdp", "seed")
_BOOKKEEPING_BYTES = 64  # a run

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Outline:
    """The results without their values. Runs are numbered along (agent, mdp, seed)."""

    frame: xr.Dataset  # coordinates and attributes
    variables: dict[str, Variable]
    keys: NDArray[np.str_]  # [agent, mdp]: the content of each pair's runs

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.keys.shape[0], self.keys.shape[1], self.frame.sizes["seed"]

    @property
    def runs(self) -> int:
        return self.keys.size * self.shape[2]

    @property
    def seeds(self) -> NDArray[np.int64]:
        return self.frame["seed"].values

    @property
    def record(self) -> NDArray[np.int64]:
        return self.frame["episode"].values

    @property
    def episodes(self) -> int:
        return int(self.frame.attrs["episodes"])

    @property
    def keeps_state(self) -> bool:
        return "state" in json.loads(self.frame.attrs["measure"])

    @property
    def bytes(self) -> int:
        sizes = (
            v.bytes * (len(self.record) if v.is_recorded else 1) for v in self.variables.values()
        )
        return self.runs * sum(sizes)

    def require_room(self, copies: int = 1) -> None:
        fits(
            f"the result of {self.runs:,} runs at {len(self.record):,} recorded episodes",
            copies * self.bytes + self.runs * (len(self.record) + _BOOKKEEPING_BYTES),
            "use a smaller record=, fewer measures or seeds, or split it with shard=",
        )


class Piece(NamedTuple):
    """What some runs yielded in one stretch of episodes. Each array has a first axis of runs."""

    runs: NDArray[np.intp]
    reached: int  # the stretch's last episode
    record: NDArray[np.int64]  # the episodes recorded in it
    variables: Arrays  # those kept once are present only after the last episode
    state: Arrays  # empty if the runs will not go on


class Results:
    def __init__(self, outline: Outline) -> None:
        self.outline, records = outline, len(outline.record)
        self._arrays = {
            name: np.full(
                (outline.runs, *[records] * v.is_recorded, *v.shape), missing(v.dtype), v.dtype
            )
            for name, v in outline.variables.items()
        }
        self._is_known = np.zeros((outline.runs, records), bool)

    def add(self, piece: Piece) -> None:
        """Take in a piece, less what a shorter run kept that this one does not."""
        record = self.outline.record
        is_kept = np.isin(piece.record, record)
        columns = np.searchsorted(record, piece.record[is_kept])
        where: Any = piece.runs[:, None], columns
        if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
            where = piece.runs, slice(columns[0], columns[-1] + 1)  # copies whole rows at once
        for name, values in piece.variables.items():
            corner: Any = tuple(map(slice, values.shape[1:]))  # a smaller MDP fills only this
            if self.outline.variables[name].is_recorded:
                kept = values if is_kept.all() else values[:, is_kept]
                self._arrays[name][*where, *corner[1:]] = kept
            elif piece.reached == self.outline.episodes:
                self._arrays[name][piece.runs, *corner] = values
        self._is_known[where] = True

    def is_known(self, episode: int, runs: Any = slice(None)) -> NDArray[np.bool_]:
        """Whether each run has every recorded episode up to `episode`."""
        columns = np.searchsorted(self.outline.record, episode, "right")
        return np.asarray(self._is_known[runs, :columns].all(1))

    def dataset(self) -> xr.Dataset:
        data = {}
        for name, array in self._arrays.items():
            variable = self.outline.variables[name]
            dims = (*AXES, *["episode"] * variable.is_recorded, *variable.dims)
            data[name] = dims, array.reshape(*self.outline.shape, *array.shape[1:])
        return with_specification(self.outline.frame.assign(data))


def missing(dtype: Any) -> Any:
    """What stands where a smaller MDP has no such step, state or action, or a run is unfinished."""
    return {"f": np.nan, "i": -1}.get(np.dtype(dtype).kind, 0)


def with_specification(results: xr.Dataset) -> xr.Dataset:
    """Repeat the agents, MDPs and seeds in the attributes, as JSON."""
    attrs = {}
    for axis in AXES[:2]:
        columns = {
            str(n): c.values.tolist()
            for n, c in sorted(results.coords.items())
            if c.dims == (axis,)
        }
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        attrs[f"{axis}s"] = json.dumps(
            [{k: v for k, v in row.items() if v == v and v != ""} for row in rows]
        )
    seeds = results["seed"].values
    is_count = np.array_equal(seeds, np.arange(len(seeds)))
    return results.assign_attrs(attrs, seeds=json.dumps(len(seeds) if is_count else seeds.tolist()))
