"""The step sizes α_t, the weights α_t^i, and Lemma 9."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import whole


def step_size(t: Any, horizon: int) -> Any:
    """α_t = (H + 1) / (H + t), for the t-th visit.

    Args:
        t: The number of visits.
        horizon: The steps in an episode, H.
    """
    return (horizon + 1) / (horizon + t)


def weights(t: int, horizon: int) -> NDArray[np.float64]:
    """α_t^i for i = 0..t: the weight of the initial value and of each of t targets in Q̃.

    Args:
        t: The number of visits.
        horizon: The steps in an episode, H.
    """
    alpha = step_size(np.arange(1, whole("t", t, 0) + 1), whole("horizon", horizon))
    later = np.append(np.cumprod(1 - alpha[::-1])[::-1], 1.0)
    return np.asarray(np.append(1.0, alpha) * later)


class Interval(NamedTuple):
    """A quantity and the limits that a lemma puts on it."""

    low: float
    value: float
    high: float

    @property
    def holds(self) -> bool:
        return self.low * (1 - 1e-9) <= self.value <= self.high * (1 + 1e-9)


def bonus_factor(horizon: int) -> float:
    """κ = (2H + 2) / (2H + 1), the sharp constant in Lemma 9(a), where the notes have 2."""
    return (2 * horizon + 2) / (2 * horizon + 1)


def square_factor(horizon: int) -> float:
    """(H + 1)² / (2H + 1), the sharp constant in Lemma 9(b), where the notes have 2H."""
    return (horizon + 1) ** 2 / (2 * horizon + 1)


def lemma9(t: int, horizon: int, i: int = 1) -> dict[str, Interval]:
    """The three parts of Lemma 9 after t visits, in their sharp form.

    "a" is Σ_i α_t^i / √i and "b" is Σ_i (α_t^i)². "c" is Σ_{n=i..t} α_n^i, whose limits are its
    closed form 1 + 1/H − (t/H) α_t^i and the infinite sum 1 + 1/H.

    Args:
        t: The number of visits.
        horizon: The steps in an episode, H.
        i: The visit whose weights part "c" adds up.
    """
    t = whole("t", t)
    i = whole("i", i, 1, t)
    alpha, root = weights(t, horizon)[1:], t**0.5
    steps = step_size(np.arange(i, t + 1), horizon)
    column = np.cumprod(np.append(steps[0], 1 - steps[1:]))
    limit = 1 + 1 / horizon
    return {
        "a": Interval(
            1 / root, float(alpha @ np.arange(1, t + 1) ** -0.5), bonus_factor(horizon) / root
        ),
        "b": Interval(1 / t, float(alpha @ alpha), square_factor(horizon) / t),
        "c": Interval(limit - t / horizon * float(alpha[i - 1]), float(column.sum()), limit),
    }
