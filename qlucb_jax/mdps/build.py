"""Validate outcomes and put them in canonical form. Every MDP is made here."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlucb_jax._checks import fits, whole
from qlucb_jax.mdps.mdp import LAST_DRAW, MDP, Labels, agents_range

TOLERANCE = 0.005  # of a row's sum: enough for probabilities typed with three decimals
_BYTES_PER_OUTCOME = 120  # at the peak of `from_outcomes`

Table = NDArray[Any]


def require_room(*shape: int) -> None:
    """Refuse outcome tables of this shape if they cannot be built."""
    size = float(np.prod(shape, dtype=float)) * _BYTES_PER_OUTCOME
    what = f"a table of {' x '.join(map(str, shape))} outcomes (rows are padded to the longest)"
    fits(what, size, "use fewer MDPs, steps, states or successors")


def from_rows(
    cells: tuple[ArrayLike, ArrayLike, ArrayLike],
    outcomes: tuple[ArrayLike, ArrayLike, ArrayLike],
    shape: tuple[int, int, int],
    *,
    horizon: int,
    start: Any = 0,
    labels: Labels,
) -> MDP:
    """Make an MDP from columns (step, state, action) and (next state, probability, reward)."""
    require_room(*shape, 1)
    cell = np.ravel_multi_index([np.asarray(column, np.intp) for column in cells], shape)
    order = np.argsort(cell, kind="stable")
    counts = np.bincount(cell, minlength=np.prod(shape))
    width = max(int(counts.max()), 1)
    require_room(*shape, width)
    slot = np.arange(len(cell)) - np.repeat(np.cumsum(counts) - counts, counts)
    tables = np.zeros((3, len(counts), width))
    for table, column in zip(tables, outcomes, strict=True):
        table[cell[order], slot] = np.asarray(column)[order]
    successors, probabilities, rewards = tables.reshape(3, 1, *shape, width)
    return from_outcomes(successors, probabilities, rewards, horizon, start, [labels])[0]


def from_outcomes(
    successors: Table,  # this and the next two broadcast to [MDP, 1 or H, S, A, W]
    probabilities: Table,
    rewards: Table,
    horizon: int,
    start: Any,
    labels: Sequence[Labels],
) -> list[MDP]:
    """Make many MDPs at once."""
    horizon = whole("horizon", horizon)
    successors, probabilities, rewards = np.broadcast_arrays(successors, probabilities, rewards)
    if successors.shape[1] not in (1, horizon):
        raise ValueError(
            f"horizon is {horizon} but the MDP has {successors.shape[1]} steps: make them equal"
        )
    require_room(*successors.shape)
    _validate(probabilities, rewards, labels[0])
    successors, probabilities, rewards = _canonical(successors, probabilities, rewards)
    tables = successors, probabilities, rewards, _thresholds(probabilities)
    starts = _start(start, successors.shape[2])
    return [_one([t[i] for t in tables], starts, horizon, each) for i, each in enumerate(labels)]


def _validate(probabilities: Table, rewards: Table, labels: Labels) -> None:
    totals = probabilities.sum(-1)
    faults = {
        "a probability is NaN or infinite": ~np.isfinite(probabilities).all(-1),
        "a probability is negative": (probabilities < 0).any(-1),
        "a reward is NaN or infinite": ~np.isfinite(rewards).all(-1),
        "there is no transition: give every state and action one (a state may lead to itself)": (
            totals == 0
        ),
        "the probabilities sum to {:.6g}: make them sum to 1": abs(totals - 1) > TOLERANCE,
    }
    for fault, cells in faults.items():
        if cells.any():
            _, step, state, action = cell = tuple(map(int, np.argwhere(cells)[0]))
            raise ValueError(
                f"at step {step}{' (and every other)' if totals.shape[1] == 1 else ''}, "
                f"state {labels.states[state] if labels.states else state!r}, "
                f"action {labels.actions[action] if labels.actions else action!r}, "
                + fault.format(totals[cell])
            )


def _canonical(successors: Table, probabilities: Table, rewards: Table) -> tuple[Table, ...]:
    """Sort outcomes, add up repeats, move impossible ones to the end, and normalise."""
    shape = probabilities.shape
    order = np.lexsort((probabilities, rewards, successors, probabilities == 0))
    y, p, r = (
        np.take_along_axis(table, order, -1).reshape(-1, shape[-1])
        for table in (successors, probabilities, rewards)
    )
    is_new = p > 0
    is_new[:, 1:] &= (y[:, 1:] != y[:, :-1]) | (r[:, 1:] != r[:, :-1])
    slot = np.cumsum(is_new, -1) - 1 + np.arange(len(p))[:, None] * shape[-1]
    merged = np.bincount(slot.ravel(), p.ravel(), p.size).reshape(shape)
    kept_y, kept_r = np.zeros(p.size, np.int32), np.zeros(p.size)
    kept_y[slot[is_new]] = y[is_new]
    kept_r[slot[is_new]] = r[is_new] + 0.0  # -0.0 would hash differently
    # A running sum, unlike `sum`, rounds in the same way however the row is padded.
    return kept_y.reshape(shape), merged / merged.cumsum(-1)[..., -1:], kept_r.reshape(shape)


def _thresholds(probabilities: Table) -> Table:
    cumulative = probabilities.cumsum(-1)
    scaled = np.rint(cumulative / cumulative[..., -1:] * 2.0**32)
    return np.asarray(np.clip(scaled - 1, 0, LAST_DRAW), np.uint32)


def _start(start: Any, num_states: int) -> list[Table]:
    """The start's states, probabilities and thresholds."""
    if np.ndim(start) == 0:
        states, weights = (
            np.array([whole("start", np.asarray(start), 0, num_states - 1)]),
            np.ones(1),
        )
    else:
        weights = np.asarray(start, float)
        is_distribution = (weights >= 0).all() and abs(weights.sum() - 1) <= TOLERANCE
        if weights.shape != (num_states,) or not is_distribution:
            raise ValueError(
                f"start must be a state, or {num_states} probabilities that sum to 1; "
                f"got shape {weights.shape} with sum {weights.sum():.6g}"
            )
        states = np.flatnonzero(weights)
        weights = weights[states] / weights.sum()
    return [states.astype(np.int32), weights, _thresholds(weights)]


def _one(tables: list[Table], starts: list[Table], horizon: int, labels: Labels) -> MDP:
    width = int((tables[1] > 0).sum(-1).max())
    layers = 1 if all((table == table[0]).all() for table in tables) else horizon
    tables = [np.array(table[:layers, ..., :width], order="C") for table in tables]
    successors, _, rewards, thresholds = tables
    offset, scale = agents_range(float(rewards.min()), float(rewards.max()))
    if not np.isfinite(scale * horizon):
        raise ValueError("rewards are too large to add up in float64: rescale them")
    # Thresholds stand in for probabilities, so that rounding in the input keeps the stream.
    content = hashlib.sha256(repr((horizon, successors.shape)).encode())
    for table in (successors, rewards, thresholds, starts[0], starts[2]):
        content.update(table.data)
    fingerprint = np.frombuffer(content.digest()[:8], "<u4")
    leaves: list[Any] = [*tables, *starts, np.array(offset), np.array(scale), fingerprint, horizon]
    for leaf in leaves[:-1]:
        leaf.flags.writeable = False
    leaves.append(labels)
    return MDP(*leaves)
