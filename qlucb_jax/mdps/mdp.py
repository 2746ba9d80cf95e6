"""The MDP type."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

LAST_DRAW = 2**32 - 1


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """What the user calls things. JAX never sees these, so they cause no compilation."""

    name: str = "mdp"
    states: tuple[Any, ...] | None = None
    actions: tuple[Any, ...] | None = None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A tabular episodic MDP, as an immutable pytree. Make one with a function of `ql.mdps`.

    Each state and action has W outcomes, sorted by next state and reward, and padded with
    outcomes of probability 0. T is 1 for a stationary MDP and H otherwise. A 32-bit draw picks
    the first outcome whose threshold it does not exceed.
    """

    next_states: Any  # int32 [T, S, A, W]
    probabilities: Any  # float64 [T, S, A, W]
    rewards: Any  # float64 [T, S, A, W], in the user's units
    thresholds: Any  # uint32 [T, S, A, W]
    start_states: Any  # int32 [W0]
    start_probabilities: Any  # float64 [W0]
    start_thresholds: Any  # uint32 [W0]
    reward_offset: Any  # float64 []: agents see (reward - offset) / scale
    reward_scale: Any  # float64 []
    fingerprint: Any  # uint32 [2], a hash of the content that selects the random stream
    horizon: int
    labels: Labels = dataclasses.field(default_factory=Labels)

    @property
    def name(self) -> str:
        return self.labels.name

    @property
    def num_states(self) -> int:
        return int(self.next_states.shape[-3])

    @property
    def num_actions(self) -> int:
        return int(self.next_states.shape[-2])

    @property
    def num_outcomes(self) -> int:
        return int(self.next_states.shape[-1])

    @property
    def stationary(self) -> bool:
        return bool(self.next_states.shape[-4] == 1)

    @property
    def has_random_rewards(self) -> bool:
        """Whether the outcomes of some state and action differ in their reward."""
        rewards = np.asarray(self.rewards)
        return bool(((rewards != rewards[..., :1]) & (np.asarray(self.probabilities) > 0)).any())

    def on_agents_scale(self, rewards: Any) -> Any:
        """Rewards as agents see them, in [0, 1]. For a stack, their first axis is the MDP's."""
        shape = np.shape(self.reward_scale) + (1,) * (rewards.ndim - np.ndim(self.reward_scale))
        return (rewards - self.reward_offset.reshape(shape)) / self.reward_scale.reshape(shape)

    def __repr__(self) -> str:
        return f"MDP({self.name!r}, S={self.num_states}, A={self.num_actions}, H={self.horizon})"


_LEAVES = [f.name for f in dataclasses.fields(MDP) if f.name not in ("horizon", "labels")]
jax.tree_util.register_dataclass(MDP, _LEAVES, ["horizon"], drop_fields=["labels"])


def agents_range(least: float, greatest: float) -> tuple[float, float]:
    """The offset and the scale that map rewards into [0, 1]. Those already there do not move."""
    offset = min(0.0, least)
    return offset, max(1.0, greatest) - offset


def stack(mdps: Sequence[MDP]) -> MDP:
    """Stack MDPs of equal S, A and H on a new first axis, for `jax.vmap`.

    Outcomes are padded and stationary MDPs repeated over steps as needed. Neither changes a run.
    """
    sizes = {(mdp.num_states, mdp.num_actions, mdp.horizon) for mdp in mdps}
    if len(sizes) != 1:
        raise ValueError(
            f"stack needs MDPs with one (S, A, H), got {sorted(sizes)}: ql.run takes mixed sizes"
        )
    leaves: dict[str, Any] = {}
    for name in _LEAVES:
        arrays = [np.asarray(getattr(mdp, name)) for mdp in mdps]
        shape = tuple(map(max, zip(*{array.shape for array in arrays}, strict=True)))
        padding = LAST_DRAW if name.endswith("thresholds") else 0
        leaves[name] = stacked = np.full((len(arrays), *shape), padding, arrays[0].dtype)
        for i, array in enumerate(arrays):
            stacked[(i, ..., slice(array.shape[-1])) if array.ndim else i] = array
    return MDP(**leaves, horizon=mdps[0].horizon)
