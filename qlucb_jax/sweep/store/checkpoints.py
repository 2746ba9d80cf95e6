"""Which stored state each run goes on from, and which states can go."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlucb_jax.engine import Arrays
from qlucb_jax.sweep.store import pieces
from qlucb_jax.sweep.store.pieces import Match


class StateFile(NamedTuple):
    path: Path
    episode: int
    match: Match
    is_protected: bool  # whether an earlier call needs it, should this one fail


class Checkpoints:
    def __init__(self, runs: int) -> None:
        self.reached = np.zeros(runs, np.int64)  # the episodes that each run has kept
        self._sources: list[Path] = []
        self._source = np.zeros(runs, np.intp)
        self._row = np.zeros(runs, np.intp)
        self._droppable: list[StateFile] = []
        self._read = functools.lru_cache(4)(pieces.read)

    def offer(self, file: StateFile, is_usable: NDArray[np.bool_]) -> None:
        """Let those of the file's runs that can, and have no later state, go on from it."""
        rows, runs, is_whole = file.match
        is_better = is_usable & (self.reached[runs] < file.episode)
        self.reached[runs[is_better]] = file.episode
        self._source[runs[is_better]] = len(self._sources)
        self._row[runs[is_better]] = rows[is_better]
        self._sources.append(file.path)
        if is_whole:
            self._droppable.append(file)

    def wrote(self, path: Path, episode: int, runs: NDArray[np.intp]) -> None:
        match = Match(np.arange(len(runs)), runs, is_whole=True)
        self._droppable.append(StateFile(path, episode, match, is_protected=False))

    def state_of(self, runs: NDArray[np.intp]) -> Arrays:
        sources = self._source[runs]
        found = [
            pieces.as_state(self._read(self._sources[i]), self._row[runs][sources == i])
            for i in np.unique(sources)
        ]
        places = np.argsort(np.argsort(sources, kind="stable"))
        return {name: values[places] for name, values in concatenate(found).items()}

    def drop_passed(self, *, protected_too: bool = False) -> None:
        """Delete the files whose runs have all gone further."""
        kept = []
        for file in self._droppable:
            is_passed = (self.reached[file.match.runs] > file.episode).all()
            if is_passed and (protected_too or not file.is_protected):
                file.path.unlink(missing_ok=True)
            else:
                kept.append(file)
        self._droppable = kept


def concatenate(tables: list[Arrays]) -> Arrays:
    """Join along the runs. Planners may have had more or fewer slots, which zeros make up for."""

    def join(name: str) -> NDArray[Any]:
        arrays = [table[name] for table in tables]
        shapes = np.array([array.shape for array in arrays])
        missing = (shapes.max(0) - shapes) * (np.arange(shapes.shape[1]) > 0)
        if missing.any():
            arrays = [
                np.pad(x, [(0, n) for n in ns]) for x, ns in zip(arrays, missing, strict=True)
            ]
        return np.concatenate(arrays)

    return {name: join(name) for name in tables[0]}
