"""Checks of arguments and sizes, whose errors name the cause and the fix."""

import difflib
import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from qlucb_jax import _machine

USABLE_SHARE = 0.8  # of the memory


def whole(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int in [low, high]. A float such as 1e6 counts as whole."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value % 1 == 0):
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {limits}, got {value!r}")
    return int(value)


def within(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, closed: bool = True
) -> None:
    """Require finite numbers between `low` and `high`. A traced value cannot be checked."""
    if hasattr(value, "_trace"):
        return
    array = np.asarray(value)
    if array.dtype.kind in "iuf":
        inside = (low <= array) & (array <= high) if closed else (low < array) & (array < high)
        if np.all(inside & np.isfinite(array)):
            return
    if low == -math.inf:
        limits = "or a list of them"
    elif high == math.inf:
        limits = f"of at least {low:g}" if closed else f"above {low:g}"
    else:
        limits = f"{'' if closed else 'strictly '}between {low:g} and {high:g}"
    raise ValueError(f"{name} must be a finite number {limits}, got {value!r}")


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    """Require one of `choices`, and suggest the nearest."""
    value = value.item() if isinstance(value, np.generic) else value
    if any(isinstance(value, type(choice)) and value == choice for choice in choices):
        return
    lowered = {str(choice).lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(value).lower(), lowered, n=1, cutoff=0.5)
    hint = f"did you mean {lowered[nearest[0]]!r}? " if nearest else ""
    listed = ", ".join(map(repr, list(choices)[:20])) + (", ..." if len(choices) > 20 else "")
    raise ValueError(f"unknown {name} {value!r}: {hint}The choices are {listed or 'none'}")


def fits(what: str, size: float, fix: str, memory: float | None = None) -> None:
    """Refuse `size` bytes if they exceed 80% of `memory`, by default the host's."""
    limit = USABLE_SHARE * (_machine.memory() if memory is None else memory)
    if size > limit:
        raise ValueError(
            f"{what} needs {in_bytes(size)} of memory, and the limit is {in_bytes(limit)}: {fix}"
        )


def in_bytes(size: float) -> str:
    power = min(int(math.log10(max(size, 1))) // 3, 5)
    return f"{size / 1000**power:,.1f} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"
