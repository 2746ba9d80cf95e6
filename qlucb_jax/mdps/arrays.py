"""MDPs from dense or sparse arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import whole
from qlucb_jax.mdps.build import from_outcomes, from_rows, require_room
from qlucb_jax.mdps.mdp import MDP, Labels

Entries = tuple[tuple[int, ...], NDArray[np.intp], NDArray[np.float64]]  # shape, flat index, value


def from_arrays(
    transitions: Any,
    rewards: Any = None,
    *,
    horizon: int,
    start: Any = 0,
    name: str | None = None,
    transition_rewards: Any = None,
) -> MDP:
    """Make an MDP from arrays.

    Args:
        transitions: `[S, A, S]` or `[H, S, A, S]`. In SciPy sparse form, also a list of A
            matrices `[S, S]`, or one matrix `[S * A, S]` whose row `s * A + a` is for (s, a).
        rewards: `[S, A]` or `[H, S, A]`, of any finite range.
        horizon: The steps in an episode, H.
        start: A state, or a distribution `[S]`.
        name: The MDP's label in results.
        transition_rewards: Rewards that depend on the next state, in any form that `transitions`
            takes. They add to `rewards`.
    """
    horizon = whole("horizon", horizon)
    if rewards is None and transition_rewards is None:
        raise ValueError("rewards are missing: pass rewards [S, A] or transition_rewards [S, A, S]")
    shape, index, probabilities = _entries("transitions", transitions)
    _check_layout(shape)
    states, actions = shape[-3:-1]
    rewards = np.zeros((states, actions)) if rewards is None else _dense("rewards", rewards)
    if rewards.shape not in ((states, actions), (horizon, states, actions)):
        raise ValueError(
            f"rewards must have shape [S, A] = {(states, actions)} or [H, S, A] = "
            f"{(horizon, states, actions)}, got {rewards.shape}; "
            "rewards that depend on the next state go in transition_rewards="
        )
    extra_shape, extra_index, extra = shape, index[:0], probabilities[:0]
    if transition_rewards is not None:
        extra_shape, extra_index, extra = _entries("transition_rewards", transition_rewards)
    for argument, given in (("transitions", shape), ("transition_rewards", extra_shape)):
        if given not in (shape[-3:], (horizon, *shape[-3:])):
            raise ValueError(
                f"{argument} must have shape {shape[-3:]}, or {(horizon, *shape[-3:])} "
                f"at horizon={horizon}, got {given}"
            )

    layers = horizon if 4 in (len(shape), len(extra_shape), rewards.ndim + 1) else 1
    if len(shape) == 3:
        require_room(layers, len(index))
        index = (np.arange(layers)[:, None] * np.prod(shape) + index).ravel()
        probabilities = np.tile(probabilities, layers)
    step, state, action, following = np.unravel_index(index, (layers, *shape[-3:]))
    paid = np.broadcast_to(rewards, (layers, states, actions))[step, state, action]
    if len(extra):
        wanted = index % np.prod(extra_shape)
        found = np.searchsorted(extra_index, wanted).clip(max=len(extra) - 1)
        paid = paid + np.where(extra_index[found] == wanted, extra[found], 0)
    return from_rows(
        (step, state, action),
        (following, probabilities, paid),
        (layers, states, actions),
        horizon=horizon,
        start=start,
        labels=Labels("mdp" if name is None else str(name)),
    )


def with_bernoulli_rewards(mdp: MDP) -> MDP:
    """The MDP with each reward replaced by a coin flip of the same mean.

    The coin pays either end of the range that agents see: 0 or 1, if rewards lie in [0, 1].
    """
    low, scale = mdp.reward_offset, mdp.reward_scale
    heads = np.clip((mdp.rewards - low) / scale, 0, 1)
    start = np.bincount(mdp.start_states, mdp.start_probabilities, mdp.num_states)
    return from_outcomes(
        np.tile(mdp.next_states, 2)[None],
        np.concatenate([mdp.probabilities * (1 - heads), mdp.probabilities * heads], -1)[None],
        np.repeat([low, low + scale], mdp.num_outcomes),
        mdp.horizon,
        start,
        [mdp.labels],
    )[0]


def _check_layout(shape: tuple[int, ...]) -> None:
    if len(shape) in (3, 4) and shape[-3] == shape[-1] and min(shape) > 0:
        return
    hint = ""
    if len(shape) in (3, 4) and shape[-2] == shape[-1]:
        hint = "; if that is [A, S, S], transpose it with np.swapaxes(transitions, -3, -2)"
    raise ValueError(f"transitions must be [S, A, S] or [H, S, A, S], got shape {shape}{hint}")


def _dense(name: str, value: Any) -> NDArray[np.float64]:
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        return array.astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a rectangular array of real numbers") from None


def _entries(name: str, value: Any) -> Entries:
    """The non-zero entries, in order, without making a sparse input dense."""
    if isinstance(value, list | tuple) and value and all(hasattr(m, "tocoo") for m in value):
        import scipy.sparse

        if {matrix.shape for matrix in value} != {(value[0].shape[0],) * 2}:
            raise ValueError(f"{name} as a list needs one sparse [S, S] matrix for each action")
        value = scipy.sparse.hstack(value).reshape(-1, value[0].shape[0])
    if not hasattr(value, "tocoo"):
        array = _dense(name, value)
        index = np.flatnonzero(array)
        return array.shape, index, array.ravel()[index]
    sparse = value.tocoo()
    shape = sparse.shape
    index, position = np.unique(np.ravel_multi_index(sparse.coords, shape), return_inverse=True)
    if len(shape) == 2 and shape[0] % shape[1] == 0:
        shape = (shape[1], shape[0] // shape[1], shape[1])
    return shape, index, np.bincount(position, _dense(name, sparse.data)).astype(np.float64)
