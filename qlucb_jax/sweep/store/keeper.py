"""Where a sweep's work goes if it has no folder: into the results alone."""

import contextlib
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qlucb_jax.engine import Arrays, Outcome
from qlucb_jax.sweep.plan.outline import Outline
from qlucb_jax.sweep.store.results import Piece, Results


class Keeper(contextlib.ExitStack):
    def __init__(self, outline: Outline, device: str) -> None:
        super().__init__()
        self._outline = outline
        self._device = device

    def __enter__(self) -> Self:
        self._results = Results(self._outline)
        return self

    def reached(self) -> NDArray[np.int64]:
        """The episodes of each run that are already kept."""
        return np.zeros(self._outline.runs, np.int64)

    def state_of(self, runs: NDArray[np.intp]) -> Arrays:
        """The state from which these runs go on."""
        return {}

    def keep(self, runs: NDArray[np.intp], outcome: Outcome) -> None:
        self._results.add(Piece(runs, outcome, self._device))

    def tick(self) -> None:
        """Called often while the sweep runs."""

    def finish(self) -> xr.Dataset:
        return self._results.dataset()
