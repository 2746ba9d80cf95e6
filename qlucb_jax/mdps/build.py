"""Make MDPs from tables of outcomes. Every MDP is finished here."""

import hashlib
import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from qlucb_jax._checks import fits, whole
from qlucb_jax.mdps import outcomes
from qlucb_jax.mdps.mdp import MDP, Labels, Table, Tail, agents_range
from qlucb_jax.mdps.outcomes import PADDING, Outcomes, RowError
from qlucb_jax.mdps.rounding import adds_up

BLOCK = 2**19  # outcomes that are worked on at once
_BYTES_PER_OUTCOME = 120  # at the peak of building
_LARGEST_PADDED_HASH = 2**31  # outcomes
_COARSEST_RESOLUTION = 0.01  # of the ordinary rewards, in an agent's values


def require_room(*shape: int) -> None:
    """Refuse outcome tables of this shape if they cannot be built."""
    what = f"a table of {' x '.join(f'{size:,}' for size in shape)} outcomes"
    fix = "use fewer MDPs, steps, states or successors"
    fits(what, math.prod(map(float, shape)) * _BYTES_PER_OUTCOME, fix)


def from_outcomes(
    next_states: Table,  # this and the next two broadcast to [MDP, 1 or H, S, A, W]
    probabilities: Table,
    rewards: Table,
    horizon: int,
    start: ArrayLike,
    labels: Sequence[Labels],
) -> list[MDP]:
    """Make many MDPs at once."""
    horizon = whole("horizon", horizon)
    next_states, probabilities, rewards = np.broadcast_arrays(next_states, probabilities, rewards)
    _, layers, states, _, _ = probabilities.shape
    require_room(*probabilities.shape)
    outcomes.check(
        probabilities, rewards, lambda index, fault: row_error(index[1:], layers, labels[0], fault)
    )
    tables = outcomes.canonical(next_states, probabilities, rewards)
    starts = start_outcomes(start, states)
    return [
        finish(_trimmed(Outcomes(*(table[i] for table in tables))), None, starts, horizon, each)
        for i, each in enumerate(labels)
    ]


def row_error(cell: Sequence[int], layers: int, labels: Labels, fault: str) -> RowError:
    step, state, action = cell
    where = f"state {labels.state(state)!r}, action {labels.action(action)!r}"
    error = RowError(f"at {f'step {step}, ' if layers > 1 else ''}{where}, {fault}")
    error.cell = tuple(map(int, cell))
    return error


def start_outcomes(start: ArrayLike, num_states: int) -> Outcomes:
    """A state, or a distribution over them, as one row of outcomes."""
    if np.ndim(start) == 0:
        states = np.array([whole("start", np.asarray(start), 0, num_states - 1)])
        weights = np.ones(1)
    else:
        weights = np.asarray(start, float)
        if weights.shape != (num_states,) or not ((weights >= 0).all() and adds_up(weights[None])):
            raise ValueError(
                f"start must be a state, or {num_states} probabilities that sum to 1; "
                f"got shape {weights.shape} with sum {weights.sum():.7g}"
            )
        states = np.flatnonzero(weights)
        weights = weights[states] / weights.sum()
    return Outcomes(states.astype(np.int32), weights, None, outcomes.thresholds_of(weights))


def finish(
    tables: Outcomes, tail: Tail | None, starts: Outcomes, horizon: int, labels: Labels
) -> MDP:
    """The MDP of canonical outcomes `[T, S, A, W]`."""
    rewards = tables.rewards if tail is None else np.append(tables.rewards, tail.rewards)
    offset, scale = agents_range(float(rewards.min()), float(rewards.max()))
    _require_resolvable(rewards, scale, horizon)
    mdp = MDP(
        **tables._asdict(),
        start_states=starts.next_states,
        start_probabilities=starts.probabilities,
        start_thresholds=starts.thresholds,
        reward_offset=np.array(offset),
        reward_scale=np.array(scale),
        fingerprint=_fingerprint(tables, tail, starts, horizon),
        horizon=horizon,
        labels=labels,
        tail=tail,
    )
    for leaf in jax.tree.leaves(mdp):
        leaf.flags.writeable = False
    return mdp


def _trimmed(tables: Outcomes) -> Outcomes:
    """Without needless padding, and with one layer if all are equal."""
    width = int((tables.probabilities > 0).sum(-1).max())
    layers = 1 if all((table == table[0]).all() for table in tables) else None
    return Outcomes(*(np.array(table[:layers, ..., :width], order="C") for table in tables))


def _require_resolvable(rewards: Table, scale: float, horizon: int) -> None:
    if not np.isfinite(scale * horizon):
        raise ValueError("rewards are too large to add up in float64: rescale them")
    resolution = scale * horizon * np.finfo(float).eps
    if resolution > _COARSEST_RESOLUTION:
        ordinary = abs(rewards[abs(rewards) < 1e-6 * scale]).max(initial=0)
        if 0 < ordinary < resolution / _COARSEST_RESOLUTION:
            raise ValueError(
                f"float64 cannot tell rewards of about {ordinary:.3g} apart within a range of "
                f"{scale:.3g}: if a penalty forbids an action, give it the reward -inf"
            )


def _fingerprint(tables: Outcomes, tail: Tail | None, starts: Outcomes, horizon: int) -> Table:
    """Thresholds stand in for probabilities, so that rounding in the input keeps the stream."""
    *cells, width = tables.rewards.shape
    if tail is not None:
        width += int(np.unique(tail.cells, return_counts=True)[1].max())
    content = hashlib.sha256(repr((horizon, (*cells, width))).encode())
    for name in ("next_states", "rewards", "thresholds"):
        for block in _as_if_padded(tables, tail, name, width):
            content.update(block.data)
    content.update(starts.next_states.data)
    content.update(starts.thresholds.data)
    return np.frombuffer(content.digest()[:8], "<u4")


def _as_if_padded(tables: Outcomes, tail: Tail | None, name: str, width: int) -> Iterator[Table]:
    """A field with every row `width` wide, in blocks, so that having a tail changes no stream."""
    head = getattr(tables, name)
    if tail is None:
        yield head
        return
    head = head.reshape(-1, head.shape[-1])
    if len(head) * width > _LARGEST_PADDED_HASH:  # it would take minutes
        yield from (head, tail.cells, getattr(tail, name))
        return
    columns = head.shape[1] + np.arange(len(tail.cells)) - np.searchsorted(tail.cells, tail.cells)
    rows = max(BLOCK // width, 1)
    for first in range(0, len(head), rows):
        block = np.full((len(head[first : first + rows]), width), getattr(PADDING, name))
        block[:, : head.shape[1]] = head[first : first + rows]
        own = slice(*np.searchsorted(tail.cells, [first, first + rows]))
        block[tail.cells[own] - first, columns[own]] = getattr(tail, name)[own]
        yield block
