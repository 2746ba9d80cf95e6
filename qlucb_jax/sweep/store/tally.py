"""How far each run in one folder has come, from as little of its files as will tell."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlucb_jax.sweep.execute.progress import regret_variable
from qlucb_jax.sweep.plan.outline import Outline
from qlucb_jax.sweep.store import pieces
from qlucb_jax.sweep.store.coverage import Coverage
from qlucb_jax.sweep.store.files import DamagedError
from qlucb_jax.sweep.store.pieces import PARTS, STATES, Match

_MOST_LISTINGS = 3


class Extent(NamedTuple):
    """An amount of work."""

    runs: int  # whole ones
    episodes: int
    steps: int

    @classmethod
    def of(cls, outline: Outline, reached: NDArray[np.int64] | int) -> "Extent":
        by_run = np.broadcast_to(reached, outline.runs)
        return cls(
            runs=int((by_run == outline.episodes).sum()),
            episodes=int(by_run.sum()),
            steps=outline.steps(by_run),
        )

    def share_of(self, whole: "Extent") -> str:
        """The share of the steps, rounded down so that only the whole is 100%."""
        return f"{1000 * self.steps // whole.steps / 10:g}%"


class Tally(NamedTuple):
    """Each array is over the outline's runs."""

    outline: Outline
    reached: NDArray[np.int64]  # the episodes saved
    recorded: NDArray[np.int64]  # the last episode with a stored regret, or 0
    regret: NDArray[np.float64]  # at that episode
    damaged: int  # files

    @property
    def saved(self) -> Extent:
        return Extent.of(self.outline, self.reached)

    @property
    def planned(self) -> Extent:
        return Extent.of(self.outline, self.outline.episodes)

    @property
    def part_way(self) -> NDArray[np.int64]:
        """The episodes saved of each run that has begun and not ended."""
        return self.reached[(self.reached > 0) & (self.reached < self.outline.episodes)]


class _Glimpse(NamedTuple):
    """A little of one stored file."""

    match: Match
    reached: int
    names: set[str]  # of its variables
    episodes: NDArray[np.int64]  # those of its recorded episodes that the outline has
    regret: NDArray[np.float64] | None  # of the matched runs, at the last of them


def take(folder: Path, outline: Outline, *, with_states: bool = True) -> Tally:
    """Count what the folder holds of `outline`. States show the work since a recorded episode."""
    reader = _Reader(folder, outline)
    # A state is written after its parts, so in this order none is ahead of them.
    states = list(reader.glimpses(STATES)) if with_states else []
    coverage = Coverage(outline)
    recorded = np.zeros(outline.runs, np.int64)
    regret = np.full(outline.runs, np.nan)
    for part in reader.glimpses(PARTS):
        runs = part.match.runs
        coverage.add(runs, part.episodes)
        if part.reached == outline.episodes and coverage.finals & part.names:
            coverage.add_finals(runs)
        if part.regret is not None:
            is_later = recorded[runs] < part.episodes[-1]
            recorded[runs[is_later]] = part.episodes[-1]
            regret[runs[is_later]] = part.regret[is_later]
    reached = coverage.reached()
    for state in states:
        if state.reached <= outline.episodes:
            runs = state.match.runs[coverage.is_known(state.reached, state.match.runs)]
            reached[runs] = np.maximum(reached[runs], state.reached)
    return Tally(outline, reached, recorded, regret, reader.damaged)


class _Reader:
    def __init__(self, folder: Path, outline: Outline) -> None:
        self.damaged = 0
        self._folder = folder
        self._record = outline.record
        self._variable = regret_variable(outline)
        self._locator = pieces.Locator(outline)

    def glimpses(self, kind: str) -> Iterator[_Glimpse]:
        """A writer deletes a file once it has written a later one, which a new listing finds."""
        seen: set[Path] = set()
        for _ in range(_MOST_LISTINGS):
            listed = [path for path in pieces.files(self._folder, kind) if path not in seen]
            for path in listed:
                try:
                    yield self._glimpse(path)
                except FileNotFoundError:
                    continue
                except DamagedError:
                    self.damaged += 1
                seen.add(path)
            if seen.issuperset(listed):
                return

    def _glimpse(self, path: Path) -> _Glimpse:
        """h5py reads one column in a fraction of the time that xarray takes to open the file."""
        import h5py

        with pieces.opened(path) as file, h5py.File(file) as stored:
            letters = stored["key"][()]
            keys = letters.view(f"S{letters.shape[1]}")[:, 0]
            match = self._locator.find(keys, stored["seed"][()])
            is_part = path.parent.name == PARTS
            episodes = stored["episode"][()] if is_part else np.zeros(0, np.int64)
            columns = np.flatnonzero(np.isin(episodes, self._record))
            regret = None
            if len(columns) and self._variable and self._variable in stored:
                regret = stored[self._variable][:, columns[-1]][match.rows]
            return _Glimpse(
                match=match,
                reached=int(np.ravel(stored.attrs["reached"])[0]),
                names=set(stored),
                episodes=episodes[columns],
                regret=regret,
            )
