"""An MDP as a list of transitions. Arrays, files and Gymnasium all come in this way."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlucb_jax._checks import whole
from qlucb_jax.mdps import outcomes
from qlucb_jax.mdps.build import BLOCK, finish, require_room, row_error, start_outcomes
from qlucb_jax.mdps.mdp import MDP, Labels, Table, Tail
from qlucb_jax.mdps.outcomes import PADDING, Outcomes, RowError

LEAST_FOR_A_TAIL = 2**22  # outcomes, with every row padded to the longest
_MOST_PADDING = 8  # as a multiple of the real outcomes


class Shape(NamedTuple):
    layers: int  # 1 or H
    states: int
    actions: int


class Transitions(NamedTuple):
    """One entry for each transition, in any order."""

    cells: NDArray[np.intp]  # the flat position of its (step, state, action) in a Shape
    next_states: NDArray[np.integer]
    probabilities: NDArray[np.float64]
    rewards: NDArray[np.float64]

    def select(self, index: NDArray[np.intp] | NDArray[np.bool_]) -> "Transitions":
        return Transitions._make(column[index] for column in self)

    def joined(self, *others: "Transitions") -> "Transitions":
        return Transitions(*map(np.concatenate, zip(self, *others, strict=True)))


def transitions_of(mdp: MDP) -> tuple[Transitions, Shape]:
    positions = np.flatnonzero(mdp.probabilities)
    tables = (mdp.next_states, mdp.probabilities, mdp.rewards)
    listed = Transitions(positions // mdp.num_outcomes, *(np.ravel(x)[positions] for x in tables))
    if mdp.tail is not None:
        listed = listed.joined(Transitions(*mdp.tail[:4]))
    return listed, Shape(*mdp.rewards.shape[:3])


def start_of(mdp: MDP) -> NDArray[np.float64]:
    return np.asarray(np.bincount(mdp.start_states, mdp.start_probabilities, mdp.num_states), float)


def from_transitions(
    listed: Transitions, shape: Shape, *, horizon: int, start: ArrayLike, labels: Labels
) -> MDP:
    """Make an MDP in which every cell has a transition. Memory follows their number."""
    horizon = whole("horizon", horizon)
    require_room(len(listed.cells))
    starts = start_outcomes(start, shape.states)
    flat, counts = _canonical(listed, shape, labels)
    if _is_stationary(flat, counts.reshape(shape.layers, -1)):
        flat = Outcomes(*(column[: len(column) // shape.layers] for column in flat))
        counts = counts[: len(counts) // shape.layers]
        shape = shape._replace(layers=1)
    return finish(*_padded(flat, counts, shape), starts, horizon, labels)


def ranges(firsts: NDArray[np.intp], counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """The ranges of these beginnings and lengths, end to end."""
    offsets = np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    return np.asarray(offsets + np.arange(len(offsets)))


def _canonical(
    listed: Transitions, shape: Shape, labels: Labels
) -> tuple[Outcomes, NDArray[np.intp]]:
    """The checked, canonical outcomes of all cells end to end, and how many each has."""
    order = np.argsort(listed.cells, kind="stable")
    counts = np.bincount(listed.cells, minlength=math.prod(shape))
    firsts = np.cumsum(counts) - counts
    flat = Outcomes(*(np.full(len(order), padding) for padding in PADDING))
    for cells in _blocks_of_like_width(counts):

        def error_at(index: tuple[int, ...], fault: str, cells: Table = cells) -> RowError:
            cell = np.unravel_index(cells[index[0]], shape)
            return row_error(list(map(int, cell)), shape.layers, labels, fault)

        is_real = np.arange(counts[cells].max()) < counts[cells, None]
        places = ranges(firsts[cells], counts[cells])
        rows = np.zeros((3, *is_real.shape))
        for table, column in zip(rows, listed[1:], strict=True):
            table[is_real] = column[order[places]]
        outcomes.check(rows[1], rows[2], error_at)
        tables = outcomes.canonical(rows[0].astype(np.int32), rows[1], rows[2])
        for column, table in zip(flat, tables, strict=True):
            column[places] = table[is_real]
        counts[cells] = (tables.probabilities > 0).sum(-1)
    if counts.sum() < len(order):
        flat = Outcomes(*(column[flat.probabilities > 0] for column in flat))
    return flat, counts


def _blocks_of_like_width(counts: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    magnitudes = np.frexp(counts)[1]
    for magnitude in np.unique(magnitudes).tolist():
        cells = np.flatnonzero(magnitudes == magnitude)
        size = max(BLOCK >> magnitude, 1)
        yield from (cells[first : first + size] for first in range(0, len(cells), size))


def _is_stationary(flat: Outcomes, counts: NDArray[np.intp]) -> bool:
    if (counts != counts[0]).any():
        return False
    by_layer = (column.reshape(len(counts), -1) for column in flat)
    return all((column == column[0]).all() for column in by_layer)


def _padded(flat: Outcomes, counts: NDArray[np.intp], shape: Shape) -> tuple[Outcomes, Tail | None]:
    width = int(counts.max())
    total = int(counts.sum())
    if width * len(counts) > max(LEAST_FOR_A_TAIL, _MOST_PADDING * total):
        width = int(counts[counts <= 2 * total / len(counts)].max())
    require_room(*shape, width)
    is_real = np.arange(width) < counts[:, None]
    tail = None
    if (excess := np.maximum(counts - width, 0)).any():
        places = ranges(np.cumsum(counts) - excess, excess)
        cells = np.repeat(np.arange(len(counts), dtype=np.int32), excess)
        tail = Tail(cells, *(column[places] for column in flat))
        flat = Outcomes(*(np.delete(column, places) for column in flat))
    tables = Outcomes(*(np.full((*shape, width), padding) for padding in PADDING))
    for table, column in zip(tables, flat, strict=True):
        table.reshape(is_real.shape)[is_real] = column
    return tables, tail
