"""Rules that choose each episode's first state in place of the MDP's own start."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from qlucb_jax._checks import one_of
from qlucb_jax._settings import Settings
from qlucb_jax.planning import tie_tolerance


class StartView(NamedTuple):
    """What a start function sees. Against PSRL and RLSVI, the policy is the previous episode's."""

    episode: Array  # counted from 1
    policy: Array  # actions [H, S] or probabilities [H, S, A]
    losses: Any  # [S]: V* − V^π at the first step, in the MDP's units
    reward_scale: Array  # the width of the reward range
    key: Array


@dataclass(frozen=True)
class Start(Settings, ABC):
    watches_policy: ClassVar[bool] = True

    @abstractmethod
    def choose(self, view: StartView) -> Array: ...


@dataclass(frozen=True)
class Adversarial(Start):
    """The first state in which the current policy is worst."""

    def choose(self, view: StartView) -> Array:
        worst = view.losses.max()
        return jnp.argmax(view.losses >= worst - tie_tolerance(worst))


@dataclass(frozen=True)
class Cycle(Start):
    """The given states in order, over and over."""

    states: Any

    watches_policy: ClassVar[bool] = False

    def choose(self, view: StartView) -> Array:
        return jnp.asarray(self.states)[(view.episode - 1) % len(self.states)]


@dataclass(frozen=True)
class Custom(Start):
    function: Callable[[StartView], Any]

    def choose(self, view: StartView) -> Array:
        return jnp.asarray(self.function(view))


StartChoice = str | int | Sequence[int] | ArrayLike | Callable[[StartView], ArrayLike] | None


def as_start(start: StartChoice, num_states: int) -> Start | None:
    """The rule that the argument `start=` asks for."""
    if start is None:
        return None
    if callable(start):
        return Custom(start)
    if isinstance(start, str):
        one_of("start", start, ["adversarial"])
        return Adversarial()
    if isinstance(start, jax.core.Tracer):
        return Cycle(jnp.atleast_1d(start))
    states = np.atleast_1d(start)
    is_list = states.ndim == 1 and states.size > 0 and states.dtype.kind in "iu"
    if not (is_list and 0 <= states.min() <= states.max() < num_states):
        raise ValueError(
            f'start must be "adversarial", a function, or states from 0 to {num_states - 1}; '
            f"got {start!r:.60}. A start distribution belongs to the MDP"
        )
    return Cycle(states.astype(np.int32))
