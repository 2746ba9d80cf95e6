"""The MDP type."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import one_of

LAST_DRAW = 2**32 - 1
NO_CELL = 2**31 - 1
_NAMED = 3  # states or actions in a summary

Label = int | str
Table = Any  # a NumPy array, or JAX's stand-in for one under a trace


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """What the user calls things, and what they left out. JAX never sees these."""

    name: str = "mdp"
    states: tuple[Label, ...] | None = None
    actions: tuple[Label, ...] | None = None
    is_unavailable: NDArray[np.bool_] | None = None  # [1 or H, S, A]: it copies another action
    terminal: tuple[int, ...] = ()  # the states that had no transitions, at some step
    parameters: Mapping[str, float] = dataclasses.field(default_factory=dict)  # but for sizes

    def with_parameters(self, **parameters: float) -> "Labels":
        return dataclasses.replace(self, parameters={**self.parameters, **parameters})

    def state(self, index: int) -> Label:
        return self.states[index] if self.states else int(index)

    def action(self, index: int) -> Label:
        return self.actions[index] if self.actions else int(index)

    def index_of(self, state: object) -> int:
        """The position of the state of this name or number."""
        names = [str(label) for label in self.states or ()]
        one_of("start state", str(state), names)
        return names.index(str(state))

    def filled_in(self) -> list[str]:
        """A phrase for any unavailable actions, and one for any terminal states."""
        cells = np.argwhere(False if self.is_unavailable is None else self.is_unavailable.any(0))
        actions = [f"{self.action(a)!r} in {self.state(x)!r}" for x, a in cells[:_NAMED]]
        states = [repr(self.state(x)) for x in self.terminal[:_NAMED]]
        return [
            f"{count:,} {kind}{'s' * (count > 1)} ({', '.join(names + ['...'] * (count > _NAMED))})"
            for count, kind, names in (
                (len(cells), "unavailable action", actions),
                (len(self.terminal), "terminal state", states),
            )
            if count
        ]


class Tail(NamedTuple):
    """The outcomes that follow the first W of a few very wide rows. Every field is `[E]`."""

    cells: Table  # int32, ascending: the flat position in [T, S, A], or NO_CELL for padding
    next_states: Table
    probabilities: Table
    rewards: Table
    thresholds: Table


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A tabular episodic MDP, as an immutable pytree. Make one with a function of `ql.mdps`.

    Each state and action has W outcomes, sorted by next state and reward, and padded with
    outcomes of probability 0. T is 1 for a stationary MDP and H otherwise. A 32-bit draw picks
    the first outcome whose threshold it does not exceed.
    """

    next_states: Table  # int32 [T, S, A, W]
    probabilities: Table  # float64 [T, S, A, W]
    rewards: Table  # float64 [T, S, A, W], in the user's units
    thresholds: Table  # uint32 [T, S, A, W]
    start_states: Table  # int32 [W0]
    start_probabilities: Table  # float64 [W0]
    start_thresholds: Table  # uint32 [W0]
    reward_offset: Table  # float64 []: agents see (reward - offset) / scale
    reward_scale: Table  # float64 []
    fingerprint: Table  # uint32 [2], a hash of the content that selects the random stream
    horizon: int
    labels: Labels = dataclasses.field(default_factory=Labels)
    tail: Tail | None = None  # only where padding every row would waste much memory
    reward_noise: Table | None = None  # float64 []: the deviation of Gaussian noise in rewards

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
        """Whether the reward of some state and action is not always the same."""
        if self.reward_noise is not None:
            return True
        rewards = np.asarray(self.rewards)
        if self.tail and (self.tail.rewards != rewards[..., 0].ravel()[self.tail.cells]).any():
            return True
        return bool(((rewards != rewards[..., :1]) & (np.asarray(self.probabilities) > 0)).any())

    def on_agents_scale(self, rewards: Table) -> Table:
        """Rewards as agents see them, in [0, 1]. For a stack, their first axis is the MDP's."""
        return (rewards - like(self.reward_offset, rewards)) / like(self.reward_scale, rewards)

    def __repr__(self) -> str:
        sizes = f"S={self.num_states}, A={self.num_actions}, H={self.horizon}"
        return f"MDP({', '.join([repr(self.name), sizes, *self.labels.filled_in()])})"


_LEAVES = [f.name for f in dataclasses.fields(MDP) if f.name not in ("horizon", "labels")]
jax.tree_util.register_dataclass(MDP, _LEAVES, ["horizon"], drop_fields=["labels"])


def like(of_each_mdp: Table, table: Table) -> Table:
    """One number for each MDP of a stack, shaped to broadcast against a table of theirs."""
    return of_each_mdp.reshape(of_each_mdp.shape + (1,) * (table.ndim - of_each_mdp.ndim))


def agents_range(least: float, greatest: float) -> tuple[float, float]:
    """The offset and the scale that map rewards into [0, 1]. Those already there do not move."""
    offset = min(0.0, least)
    return offset, max(1.0, greatest) - offset


def require_single(mdp: object) -> None:
    if not isinstance(mdp, MDP) or np.ndim(mdp.reward_scale):
        raise ValueError(
            f"mdp must be one MDP from ql.mdps, not a list or a stack; got {mdp!r:.80}"
        )


def stack(mdps: Sequence[MDP]) -> MDP:
    """Stack MDPs of equal S, A and H on a new first axis, for `jax.vmap`.

    Outcomes are padded and stationary MDPs repeated over steps as needed. Neither changes a run.

    Args:
        mdps: The MDPs, in the order of that axis.
    """
    sizes = {(mdp.num_states, mdp.num_actions, mdp.horizon) for mdp in mdps}
    if len(sizes) != 1:
        raise ValueError(
            f"stack needs MDPs with one (S, A, H), got {sorted(sizes)}: ql.run takes mixed sizes"
        )
    leaves = {
        name: _stacked([getattr(mdp, name) for mdp in mdps], name)
        for name in _LEAVES
        if name not in ("tail", "reward_noise")
    }
    if any(mdp.reward_noise is not None for mdp in mdps):
        leaves["reward_noise"] = np.array([mdp.reward_noise or 0.0 for mdp in mdps])
    if any(mdp.tail for mdp in mdps):
        tails = [_tail_over(mdp, layers=leaves["rewards"].shape[1]) for mdp in mdps]
        leaves["tail"] = Tail(*map(_stacked, zip(*tails, strict=True), Tail._fields))
    return MDP(**leaves, horizon=mdps[0].horizon)


def _stacked(tables: Sequence[Table], name: str) -> Table:
    arrays = [np.asarray(table) for table in tables]
    if len(arrays) == 1:
        return arrays[0][None]
    shape = tuple(map(max, zip(*{array.shape for array in arrays}, strict=True)))
    stacked = np.full((len(arrays), *shape), NO_CELL if name == "cells" else 0, arrays[0].dtype)
    for i, array in enumerate(arrays):
        stacked[(i, ..., slice(array.shape[-1])) if array.ndim else i] = array
        if name.endswith("thresholds") and 0 < array.shape[-1] < shape[-1]:
            stacked[i, ..., array.shape[-1] :] = array[..., -1:]  # so that no draw picks padding
    return stacked


def _tail_over(mdp: MDP, layers: int) -> Tail:
    """The MDP's tail, repeated for each step if the stack has steps and the MDP has none."""
    if mdp.tail is None:
        return Tail(*(np.zeros(0, dtype) for dtype in ("i4", "i4", "f8", "f8", "u4")))
    repeats = layers if mdp.stationary else 1
    offsets = np.arange(repeats, dtype=np.int32) * (mdp.num_states * mdp.num_actions)
    repeated = Tail(*(np.tile(field, repeats) for field in mdp.tail))
    return repeated._replace(cells=(offsets[:, None] + mdp.tail.cells).ravel())
