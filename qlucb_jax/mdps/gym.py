"""MDPs from Gymnasium's tabular environments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qlucb_jax.mdps.completion import announce, complete
from qlucb_jax.mdps.mdp import MDP, Labels
from qlucb_jax.mdps.transitions import Shape, Transitions

Env = Any  # Gymnasium is an extra, and its predecessor's environments work too

_STARTS = ("initial_state_distrib", "isd")
_LIBRARIES = ("gymnasium.", "gym.")
# These only check, record or re-encode. A time limit gives way to `horizon`.
_HARMLESS = (
    "Env",
    "Wrapper",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "TimeLimit",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
    "FlattenObservation",
    "DtypeObservation",
)


def from_gymnasium(env_or_id: Env | str, *, horizon: int, start: ArrayLike | None = None) -> MDP:
    """Make an MDP from an environment's table `P`, as FrozenLake, CliffWalking and Taxi have.

    Transitions that end an episode lead to an added last state, "end", which pays 0 for ever.

    Args:
        env_or_id: An environment, or its name for `gymnasium.make`. A wrapper that changes `step`
            must have a table `P` of its own.
        horizon: The steps in an episode, H.
        start: A state or a distribution. By default, its `initial_state_distrib` or `isd`.
    """
    layers = [_make(env_or_id) if isinstance(env_or_id, str) else env_or_id]
    while (inner := vars(layers[-1]).get("env")) is not None and _is_wrapper(layers[-1]):
        layers.append(inner)
    core = layers[-1]
    name = core.spec.id if getattr(core, "spec", None) else type(core).__name__
    table = _outermost(layers, ("P",), "step")
    if table is None:
        raise ValueError(f"{name} has no table `P` of its transitions: use from_arrays instead")
    if getattr(core, "fickle_passenger", False):
        raise ValueError(f"the table of {name} leaves out its fickle passenger: use from_arrays")
    if start is None and (start := _outermost(layers, _STARTS, "reset")) is None:
        raise ValueError(f"{name} has no `initial_state_distrib` or `isd`: pass start=")
    mdp = _from_table(table, name, horizon, start)
    announce([mdp])
    return mdp


def _from_table(table: Any, name: str, horizon: int, start: ArrayLike) -> MDP:
    try:
        rows = [
            (state, action, following, probability, reward, ended)
            for state, actions in _items(table)
            for action, outcomes in _items(actions)
            for probability, following, reward, ended in outcomes
        ]
        numbers = np.array(rows, float).reshape(-1, 6)
    except (TypeError, ValueError):
        numbers = np.zeros((0, 6))
    indices = numbers[:, :3].astype(np.intp)
    if not len(numbers) or indices.min() < 0 or (indices != numbers[:, :3]).any():
        raise ValueError(
            f"the table of {name} must hold, at P[state][action], a list of (probability, next "
            "state, reward, terminated), with states and actions numbered from 0"
        )
    state, action, following = indices.T
    _, _, _, probability, reward, ended = numbers.T
    states = max(len(table), state.max() + 1, following[ended == 0].max(initial=0) + 1)
    shape = Shape(1, max(int(states), np.size(start)), int(action.max()) + 1)
    return complete(
        Transitions(state * shape.actions + action, following, probability, reward),
        shape,
        horizon=horizon,
        start=start,
        labels=Labels(name),
        ends=ended != 0,
    )


def _items(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _outermost(layers: list[Env], names: tuple[str, ...], method: str) -> Any:
    """The outermost attribute of these names. What lies outside it may not change `method`."""
    for layer, inner in zip(layers, [*layers[1:], None], strict=True):
        for name in names:
            value = getattr(layer, name, None)
            if value is not None and value is not _inherited(layers, inner, name):
                if inner is None:
                    _refuse_changed_core(layer, method)
                return value
        if inner is not None and not _is_harmless(layer, method):
            raise _changed(f"the wrapper {type(layer).__name__}", method)
    return None


def _inherited(layers: list[Env], inner: Env | None, name: str) -> Any:
    """The attribute that a wrapper would only be passing on."""
    below = layers[layers.index(inner) :] if inner is not None else []
    return next((getattr(layer, name) for layer in below if hasattr(layer, name)), None)


def _is_harmless(wrapper: Env, method: str) -> bool:
    if method in vars(wrapper):
        return False
    kind = type(wrapper)
    owners = (kind, next(base for base in kind.__mro__ if method in vars(base)))
    return any(_is_stock(owner) and owner.__name__ in _HARMLESS for owner in owners)


def _refuse_changed_core(core: Env, method: str) -> None:
    """A subclass of a stock environment inherits a table that its own method may contradict."""
    owners = [base for base in type(core).__mro__ if method in vars(base)]
    inherits_table = any(".envs." in owner.__module__ and _is_stock(owner) for owner in owners)
    if inherits_table and (method in vars(core) or not _is_stock(owners[0])):
        raise _changed(type(core).__name__, method)


def _changed(who: str, method: str) -> ValueError:
    fix = {
        "step": "put the transitions that it really makes in a table `P` on a wrapper",
        "reset": "pass the start that it really has as start=",
    }
    return ValueError(
        f"{who} overrides `{method}`, which the table does not reflect: {fix[method]}"
    )


def _is_wrapper(env: Env) -> bool:
    return getattr(env, "unwrapped", env) is not env


def _is_stock(kind: type) -> bool:
    return kind.__module__.startswith(_LIBRARIES)


def _make(env_id: str) -> Env:
    try:
        import gymnasium
    except ImportError:
        raise ImportError("from_gymnasium needs Gymnasium: pip install gymnasium") from None
    try:
        return gymnasium.make(env_id)
    except gymnasium.error.Error as error:
        raise ValueError(f"Gymnasium cannot make {env_id!r}: {error}") from None
