"""MDPs from Gymnasium's tabular environments."""

from typing import Any

import numpy as np

from qlucb_jax.mdps.build import from_rows
from qlucb_jax.mdps.mdp import MDP, Labels


def from_gymnasium(env_or_id: Any, *, horizon: int) -> MDP:
    """Make an MDP from the table `env.unwrapped.P`, as FrozenLake, CliffWalking and Taxi have.

    Transitions that end an episode lead to an added last state, "end", which pays 0 for ever.
    """
    env = _make(env_or_id) if isinstance(env_or_id, str) else env_or_id
    core = env.unwrapped
    name = core.spec.id if getattr(core, "spec", None) else type(core).__name__
    if not hasattr(core, "P") or not hasattr(core, "initial_state_distrib"):
        raise ValueError(
            f"{name} has no table `P` with an `initial_state_distrib`: use from_arrays instead"
        )
    if getattr(core, "fickle_passenger", False):
        raise ValueError(f"the table of {name} leaves out the fickle passenger: set it to False")
    _refuse_changing_wrappers(env)
    end, actions = len(core.P), len(core.P[0])
    rows = [
        (0, state, action, end if ended else following, probability, reward)
        for state in range(end)
        for action in range(actions)
        for probability, following, reward, ended in core.P[state][action]
    ] + [(0, end, action, end, 1, 0) for action in range(actions)]
    step, state, action, following, probability, reward = np.array(rows, float).T
    return from_rows(
        (step, state, action),
        (following, probability, reward),
        (1, end + 1, actions),
        horizon=horizon,
        start=np.append(core.initial_state_distrib, 0),
        labels=Labels(name, (*range(end), "end")),
    )


def _make(env_id: str) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise ImportError("from_gymnasium needs Gymnasium: pip install gymnasium") from None
    try:
        return gymnasium.make(env_id)
    except gymnasium.error.Error as error:
        raise ValueError(f"Gymnasium cannot make {env_id!r}: {error}") from None


def _refuse_changing_wrappers(env: Any) -> None:
    while env is not env.unwrapped:
        if {"RewardWrapper", "ActionWrapper"} & {base.__name__ for base in type(env).__mro__}:
            raise ValueError(
                f"the table does not reflect the wrapper {type(env).__name__}: "
                "pass env.unwrapped to ignore it"
            )
        env = env.env
