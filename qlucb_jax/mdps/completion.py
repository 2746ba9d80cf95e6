"""Fill in what owners leave out of a list of transitions: endings, actions and terminal states."""

import dataclasses
import math
import warnings

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlucb_jax.mdps.build import require_room, start_outcomes
from qlucb_jax.mdps.mdp import MDP, Labels
from qlucb_jax.mdps.slips import refuse_slips
from qlucb_jax.mdps.transitions import Shape, Transitions, from_transitions, ranges


def complete(
    listed: Transitions,
    shape: Shape,
    *,
    horizon: int,
    start: ArrayLike,
    labels: Labels,
    ends: NDArray[np.bool_] | None = None,
) -> MDP:
    """Make the MDP that the owner of these transitions means.

    An action with no transition, or a reward of −inf, is unavailable: it copies the state's first
    available one. A state with no transition is terminal: it stays, and pays 0. The transitions
    marked in `ends` lead to an added last state of that kind.
    """
    require_room(*shape)
    starts = start_outcomes(start, shape.states).next_states
    if ends is not None:
        start = np.append(start, 0) if np.ndim(start) else start
        listed, shape, labels = _with_end_state(listed, shape, labels, ends)
    is_possible = listed.probabilities != 0
    is_forbidden = _marks(listed.cells[is_possible & np.isneginf(listed.rewards)], shape)
    is_available = _marks(listed.cells[is_possible], shape) & ~is_forbidden
    if not (is_possible.all() and is_available.all()):
        listed = listed.select(is_possible & is_available.ravel()[listed.cells])
    if not is_available.all():
        is_terminal = ~is_available.any(-1)
        is_unavailable = ~is_available & ~is_terminal[..., None]
        _refuse_dead_ends(is_terminal & is_forbidden.any(-1), labels)
        _refuse_gaps(is_terminal, listed, starts, shape, labels)
        is_reached = np.bincount(listed.next_states, minlength=shape.states) > 0
        refuse_slips(labels, is_terminal.all(0) | (is_unavailable.any((0, 2)) & ~is_reached))
        listed = listed.joined(_copies(listed, is_available), _stays(is_terminal, shape))
        labels = dataclasses.replace(
            labels,
            is_unavailable=is_unavailable if is_unavailable.any() else None,
            terminal=tuple(np.flatnonzero(is_terminal.any(0)).tolist()),
        )
    return from_transitions(listed, shape, horizon=horizon, start=start, labels=labels)


def announce(mdps: list[MDP]) -> None:
    """Warn, once and at the line that called a public function, of what was filled in."""
    filled = [mdp for mdp in mdps if mdp.labels.filled_in()]
    if filled:
        others = f" {len(filled) - 1} more of the MDPs have some." if len(filled) > 1 else ""
        warnings.warn(
            f"{filled[0].name} has {' and '.join(filled[0].labels.filled_in())}.{others} An "
            "unavailable action acts as the state's first available one, and a terminal state "
            "stays and pays 0.",
            stacklevel=3,
        )


def _marks(cells: NDArray[np.intp], shape: Shape) -> NDArray[np.bool_]:
    marks = np.zeros(math.prod(shape), bool)
    marks[cells] = True
    return marks.reshape(shape)


def _with_end_state(
    listed: Transitions, shape: Shape, labels: Labels, ends: NDArray[np.bool_]
) -> tuple[Transitions, Shape, Labels]:
    wider = shape._replace(states=shape.states + 1)
    layers = listed.cells // (shape.states * shape.actions)
    moved = listed._replace(
        cells=listed.cells + layers * shape.actions,
        next_states=np.where(ends, shape.states, listed.next_states),
    )
    is_end = np.broadcast_to(np.arange(wider.states) == shape.states, wider[:2])
    states = labels.states or tuple(range(shape.states))
    name = "end"
    while name in states:
        name = f"({name})"
    is_unavailable = labels.is_unavailable
    if is_unavailable is not None:
        is_unavailable = np.pad(is_unavailable, ((0, 0), (0, 1), (0, 0)))
    labels = dataclasses.replace(labels, states=(*states, name), is_unavailable=is_unavailable)
    return moved.joined(_stays(is_end, wider)), wider, labels


def _stays(is_terminal: NDArray[np.bool_], shape: Shape) -> Transitions:
    cells = np.flatnonzero(np.broadcast_to(is_terminal[..., None], shape))
    states = (cells // shape.actions % shape.states).astype(np.int32)
    return Transitions(cells, states, np.ones(len(cells)), np.zeros(len(cells)))


def _copies(listed: Transitions, is_available: NDArray[np.bool_]) -> Transitions:
    actions = is_available.shape[-1]
    cells = np.flatnonzero(~is_available & is_available.any(-1, keepdims=True))
    originals = cells - cells % actions + is_available.argmax(-1).ravel()[cells // actions]
    counts = np.bincount(listed.cells, minlength=is_available.size)
    require_room(len(listed.cells) + int(counts[originals].sum()))
    places = ranges((np.cumsum(counts) - counts)[originals], counts[originals])
    copied = listed.select(np.argsort(listed.cells, kind="stable")[places])
    return copied._replace(cells=np.repeat(cells, counts[originals]))


def _refuse_dead_ends(is_dead_end: NDArray[np.bool_], labels: Labels) -> None:
    for _, state in np.argwhere(is_dead_end)[:1]:
        raise ValueError(
            f"every action of state {labels.state(state)!r} has the reward -inf, so it has no "
            "value: make one available or, if the state is terminal, give it no transitions"
        )


def _refuse_gaps(
    is_terminal: NDArray[np.bool_],
    listed: Transitions,
    starts: NDArray[np.int32],
    shape: Shape,
    labels: Labels,
) -> None:
    """A state that is entered at a step where it has no transitions may not resume later."""
    is_entered = np.zeros((shape.layers + 1, shape.states), bool)
    is_entered[0, starts] = True
    is_entered[listed.cells // (shape.states * shape.actions) + 1, listed.next_states] = True
    resumes = np.logical_or.accumulate(~is_terminal[::-1])[::-1]
    for step, state in np.argwhere(is_terminal & is_entered[:-1] & resumes)[:1]:
        raise ValueError(
            f"state {labels.state(state)!r} can be reached at step {step} (counted from 0) and has "
            "transitions only at other steps: add those of this step"
        )
