"""An experiment's results without their values."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax._checks import fits
from qlucb_jax.agents import Problem

AXES = ("agent", "mdp", "seed")
_BOOKKEEPING_BYTES = 64  # a run


class Variable(NamedTuple):
    """One run's share of a variable of the results."""

    is_recorded: bool  # kept at each recorded episode, rather than once
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Shard(NamedTuple):
    """Every `parts`-th position along one axis, so a run stays in its shard as the axis grows."""

    part: int
    parts: int
    axis: str

    def __str__(self) -> str:
        return f"{self.part}/{self.parts}"

    def along(self, axis: str) -> slice:
        return slice(self.part, None, self.parts) if axis == self.axis else slice(0, None, 1)


class Setting(NamedTuple):
    """What all the runs in a folder must share."""

    measure: tuple[str, ...]
    start: object  # as `identity.values.describe` gives it
    stream_version: int
    shard: Shard | None


@dataclass(frozen=True)
class Outline:
    """Runs are numbered along (agent, mdp, seed)."""

    coordinates: xr.Dataset
    variables: dict[str, Variable]
    setting: Setting
    keys: NDArray[np.str_]  # [agent, mdp]: a hash of all that decides a run but its seed and length
    trace_keys: NDArray[np.str_] | None  # the same, with released rules too known by their traces
    code: Literal["released", "traced", "unknown"]  # how well its least known code is known
    provenance: dict[str, str]  # attributes of the results that decide nothing here

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.keys.shape[0], self.keys.shape[1], self.coordinates.sizes["seed"]

    @property
    def runs(self) -> int:
        return math.prod(self.shape)

    @property
    def seeds(self) -> NDArray[np.int64]:
        return self.coordinates["seed"].values

    @property
    def record(self) -> NDArray[np.int64]:
        return self.coordinates["episode"].values

    @property
    def episodes(self) -> int:
        return int(self.record[-1])

    @property
    def keeps_state(self) -> bool:
        return "state" in self.setting.measure

    @property
    def bytes(self) -> int:
        records = len(self.record)
        sizes = (v.bytes * (records if v.is_recorded else 1) for v in self.variables.values())
        return self.runs * sum(sizes)

    def steps(self, episodes: NDArray[np.int64] | int) -> int:
        """The steps in so many episodes of each run."""
        by_mdp = np.broadcast_to(episodes, self.runs).reshape(self.shape).sum((0, 2))
        horizons = self.coordinates["H"].values
        return int(by_mdp.astype(object) @ horizons.astype(object))  # int64 could overflow

    def select(self, run: int) -> xr.Dataset:
        """The coordinates of one run."""
        return self.coordinates.isel(
            dict(zip(AXES, np.unravel_index(run, self.shape), strict=True))
        )

    def problem(self, run: int) -> Problem:
        horizon, states, actions = (self.select(run)[size].item() for size in "HSA")
        return Problem(horizon, states, actions, stationary=False)

    def require_room(self, copies: int = 1) -> None:
        fits(
            f"the result of {self.runs:,} runs at {len(self.record):,} recorded episodes",
            copies * self.bytes + self.runs * (len(self.record) + _BOOKKEEPING_BYTES),
            "use a smaller record=, fewer measures or seeds, or split it with shard=",
        )
