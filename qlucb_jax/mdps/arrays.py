"""MDPs from dense or sparse arrays."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlucb_jax._checks import whole
from qlucb_jax.mdps import layouts
from qlucb_jax.mdps.build import require_room
from qlucb_jax.mdps.completion import announce, complete
from qlucb_jax.mdps.layouts import NAMES, ArrayForm, Entries
from qlucb_jax.mdps.mdp import MDP, Labels
from qlucb_jax.mdps.transitions import Shape, Transitions


class _Arrays(NamedTuple):
    transitions: Entries
    cell_rewards: NDArray[np.float64]  # [S, A] or [H, S, A]
    transition_rewards: list[Entries]


def from_arrays(
    transitions: ArrayForm,
    rewards: ArrayForm = None,
    *,
    horizon: int,
    start: ArrayLike = 0,
    name: str | None = None,
    transition_rewards: ArrayForm = None,
    action_axis: int | None = None,
) -> MDP:
    """Make an MDP from arrays.

    An action whose row is all zeros, or whose reward is −inf, is unavailable. A state whose rows
    are all zeros is terminal.

    Args:
        transitions: `[S, A, S]`, `[A, S, S]` or `[S, S, A]`, with or without a first axis of H
            steps. In SciPy sparse form, also a list of A matrices `[S, S]`, or one matrix
            `[S * A, S]` whose row `s * A + a` is for (s, a).
        rewards: `[S]`, `[S, A]` or `[H, S, A]`, or one for each transition.
        horizon: The steps in an episode, H.
        start: A state, or a distribution `[S]`.
        name: The MDP's label in results.
        transition_rewards: Rewards that depend on the next state, in any form that `transitions`
            takes. They add to `rewards`.
        action_axis: 0, 1 or 2: which of the three axes is the actions'. Only A = S needs it.
    """
    mdp = read_arrays(
        transitions,
        rewards,
        horizon=horizon,
        start=start,
        name="mdp" if name is None else str(name),
        transition_rewards=transition_rewards,
        action_axis=action_axis,
    )
    announce([mdp])
    return mdp


def read_arrays(
    transitions: ArrayForm,
    rewards: ArrayForm = None,
    *,
    horizon: int | None,
    start: ArrayLike = 0,
    name: str,
    transition_rewards: ArrayForm = None,
    action_axis: int | None,
) -> MDP:
    """`from_arrays` without its warning. Arrays that have steps need no `horizon`."""
    if rewards is None and transition_rewards is None:
        raise ValueError("rewards are missing: pass rewards [S, A] or transition_rewards [S, A, S]")
    if action_axis is not None:
        action_axis = whole("action_axis", action_axis, 0, 2)
    if horizon is not None:
        horizon = whole("horizon", horizon)
    arrays = _sorted_out(transitions, rewards, transition_rewards, horizon, action_axis)
    steps = {len(arrays.cell_rewards)} if arrays.cell_rewards.ndim == 3 else set()
    listed = [arrays.transitions, *arrays.transition_rewards]
    steps |= {each.shape[0] for each in listed if len(each.shape) == 4}
    if horizon is None and not steps:
        raise ValueError("the file gives no horizon: pass horizon= (--horizon to the command)")
    horizon = horizon or max(steps)
    if steps - {horizon}:
        raise ValueError(f"horizon is {horizon}, but an array has {min(steps - {horizon})} steps")

    readings: dict[int, MDP] = {}
    errors = []
    for axis in _action_axes(listed, action_axis):
        try:
            found, shape = _transitions(arrays, axis, layers=horizon if steps else 1)
            readings[axis] = complete(
                found, shape, horizon=horizon, start=start, labels=Labels(name)
            )
        except ValueError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if len({mdp.fingerprint.tobytes() for mdp in readings.values()}) > 1:
        choices = ", ".join(f"{axis} for {NAMES[axis]}" for axis in sorted(readings))
        raise ValueError(
            f"with as many actions as states, these arrays can be read as different MDPs: pass "
            f"action_axis= {choices} (--mdp-set action_axis=N to the command)"
        )
    return next(iter(readings.values()))


def _sorted_out(
    transitions: ArrayForm,
    rewards: ArrayForm,
    transition_rewards: ArrayForm,
    horizon: int | None,
    action_axis: int | None,
) -> _Arrays:
    """Find S and A, and whether `rewards` is for each cell or for each transition."""
    moves = layouts.entries("transitions", transitions)
    axes = moves.action_axes()
    if not axes or (moves.action_axis is None and action_axis not in (None, *axes)):
        wanted = (
            " or ".join(NAMES.values()) if not axes or action_axis is None else NAMES[action_axis]
        )
        raise ValueError(
            f"transitions must be {wanted}, with or without a first axis of steps; "
            f"got shape {moves.shape}"
        )
    actions = moves.shape[axes[0] - 3]
    states = moves.shape[-2 if axes[0] == 2 else -1]
    by_transition = {"transition_rewards": transition_rewards}
    by_cell = np.zeros((states, actions))
    if layouts.is_list_of_matrices(rewards) or (
        hasattr(rewards, "tocoo") and rewards.shape != (states, actions)
    ):
        by_transition["rewards"] = rewards
    elif rewards is not None:
        given = layouts.dense("rewards", rewards)
        has_steps = given.ndim == 3 and given.shape[1:] == (states, actions)
        has_steps &= horizon in (None, *given.shape[:1])
        if has_steps and given.shape == moves.shape != (1, 1, 1):
            raise ValueError(
                f"rewards of shape {given.shape} could be [H, S, A], or one for each transition. "
                "For the latter, pass them as transition_rewards. For the former, repeat "
                "transitions along a first axis of H steps"
            )
        if has_steps or given.shape == (states, actions):
            by_cell = given.astype(float)
        elif given.shape == (states,):
            by_cell = by_cell + given[:, None]
        else:
            by_transition["rewards"] = given

    extra = []
    for argument, value in by_transition.items():
        if value is not None:
            extra.append(found := layouts.entries(argument, value))
            if not found.action_axes() or sorted(found.shape[-3:]) != sorted(moves.shape[-3:]):
                by_cells = f"[S, A] = {(states, actions)}, [H, S, A], or " * (argument == "rewards")
                raise ValueError(
                    f"{argument} must be {by_cells}shaped as transitions are, {moves.shape[-3:]}; "
                    f"got {found.shape}"
                )
    return _Arrays(moves, by_cell, extra)


def _action_axes(arrays: list[Entries], given: int | None) -> list[int]:
    """The readings to try of those arrays whose shape does not settle it."""
    cubes = [each for each in arrays if len(each.action_axes()) > 1]
    if given is not None:
        return [given]
    if not cubes or len(arrays[0].shape) == 4 or any(len(each.shape) == 4 for each in cubes):
        return [1]  # the layouts of other tools have no steps
    return cubes[0].action_axes()


def _transitions(arrays: _Arrays, action_axis: int, layers: int) -> tuple[Transitions, Shape]:
    def read(entries: Entries) -> Entries:
        axes = entries.action_axes()
        return entries.read_as(action_axis if len(axes) > 1 else axes[0])

    moves = read(arrays.transitions)
    shape = Shape(layers, *moves.shape[-3:-1])
    index = moves.positions
    probabilities = moves.values
    if len(moves.shape) == 3 and layers > 1:
        require_room(layers, len(index))
        index = (np.arange(layers)[:, None] * math.prod(moves.shape) + index).ravel()
        probabilities = np.tile(probabilities, layers)
    cells, next_states = np.divmod(index, shape.states)
    rewards = arrays.cell_rewards.ravel()[cells % arrays.cell_rewards.size]
    for extra in map(read, arrays.transition_rewards):
        if len(extra.positions):
            wanted = index % math.prod(extra.shape)
            found = np.searchsorted(extra.positions, wanted).clip(max=len(extra.positions) - 1)
            rewards += np.where(extra.positions[found] == wanted, extra.values[found], 0)
    return Transitions(cells, next_states, probabilities, rewards), shape
