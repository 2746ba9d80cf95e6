"""Rows of outcomes along a last axis: check them, and put them in canonical form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qlucb_jax.mdps.mdp import LAST_DRAW, Table
from qlucb_jax.mdps.rounding import adds_up


class Outcomes(NamedTuple):
    next_states: Table
    probabilities: Table
    rewards: Table
    thresholds: Table


PADDING = Outcomes(np.int32(0), np.float64(0), np.float64(0), np.uint32(LAST_DRAW))


class RowError(ValueError):
    """A fault in the outcomes of one (step, state, action)."""

    cell: tuple[int, ...] = ()
    total: float = 1.0  # of its probabilities


def check(
    probabilities: Table, rewards: Table, error_at: Callable[[tuple[int, ...], str], RowError]
) -> None:
    """Raise `error_at(index, fault)` for the first row that is not a distribution."""

    def require(is_sound: Table, fault: str) -> None:
        if not is_sound.all():
            index = tuple(map(int, np.argwhere(~is_sound)[0]))
            total = float(probabilities[index].sum())
            error = error_at(index, fault.format(total))
            error.total = total
            raise error

    require(np.isfinite(probabilities).all(-1), "a probability is NaN or infinite")
    require((probabilities >= 0).all(-1), "a probability is negative")
    require(np.isfinite(rewards).all(-1), "a reward is NaN or infinite")
    require(
        adds_up(probabilities),
        "the probabilities sum to {:.7g}, which their rounding does not explain: "
        "look for a lost, repeated or mistyped outcome",
    )


def canonical(next_states: Table, probabilities: Table, rewards: Table) -> Outcomes:
    """Sort outcomes, add up repeats, move impossible ones to the end, and normalise."""
    shape = probabilities.shape
    order = np.lexsort((probabilities, rewards, next_states, probabilities == 0))
    y, p, r = (
        np.take_along_axis(table, order, -1).reshape(-1, shape[-1])
        for table in (next_states, probabilities, rewards)
    )
    is_new = p > 0
    is_new[:, 1:] &= (y[:, 1:] != y[:, :-1]) | (r[:, 1:] != r[:, :-1])
    slot = np.cumsum(is_new, -1) - 1 + np.arange(len(p))[:, None] * shape[-1]
    merged = np.bincount(slot.ravel(), p.ravel(), p.size).reshape(shape)
    kept_states = np.zeros(p.size, np.int32)
    kept_states[slot[is_new]] = y[is_new]
    kept_rewards = np.zeros(p.size)
    kept_rewards[slot[is_new]] = r[is_new] + 0.0  # -0.0 would hash differently
    # A running sum, unlike `sum`, rounds in the same way however the row is padded.
    normalised = merged / merged.cumsum(-1)[..., -1:]
    return Outcomes(
        next_states=kept_states.reshape(shape),
        probabilities=normalised,
        rewards=kept_rewards.reshape(shape),
        thresholds=thresholds_of(normalised),
    )


def thresholds_of(probabilities: Table) -> Table:
    cumulative = probabilities.cumsum(-1)
    scaled = np.rint(cumulative / cumulative[..., -1:] * 2.0**32)
    return np.asarray(np.clip(scaled - 1, 0, LAST_DRAW), np.uint32)
