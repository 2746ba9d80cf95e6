"""Which of an experiment's results are in hand."""

import numpy as np
from numpy.typing import NDArray

from qlucb_jax.sweep.plan.outline import Outline

Cells = tuple[NDArray[np.intp], NDArray[np.intp] | slice]  # an index into [run, recorded episode]


class Coverage:
    def __init__(self, outline: Outline) -> None:
        self._record = outline.record
        self.finals = {name for name, v in outline.variables.items() if not v.is_recorded}
        self._is_known = np.zeros((outline.runs, len(outline.record)), bool)
        self._has_finals = np.full(outline.runs, not self.finals)

    def add(self, runs: NDArray[np.intp], episodes: NDArray[np.int64]) -> Cells:
        """Note that these runs have these recorded episodes, and return where those go."""
        columns = np.searchsorted(self._record, episodes)
        cells: Cells = runs[:, None], columns
        if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
            cells = runs, slice(columns[0], columns[-1] + 1)  # copies whole rows at once
        self._is_known[cells] = True
        return cells

    def add_finals(self, runs: NDArray[np.intp]) -> None:
        """Note that these runs have the variables that are kept once, after the last episode."""
        self._has_finals[runs] = True

    def is_known(
        self, episode: int, runs: NDArray[np.intp] | slice = slice(None)
    ) -> NDArray[np.bool_]:
        """Whether each run has all that it yields up to `episode`."""
        columns = np.searchsorted(self._record, episode, "right")
        is_known = np.asarray(self._is_known[runs, :columns].all(1))
        return is_known & self._has_finals[runs] if episode == self._record[-1] else is_known

    def reached(self) -> NDArray[np.int64]:
        """The last recorded episode up to which each run lacks nothing, or 0."""
        first_gap = self._is_known.argmin(1)
        first_gap[self._is_known.all(1)] = len(self._record) - 1
        before_gap = np.append(0, self._record)[first_gap]
        return np.where(self.is_known(self._record[-1]), self._record[-1], before_gap)
