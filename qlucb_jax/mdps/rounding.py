"""Whether probabilities miss a sum of 1 only because they were rounded."""

import numpy as np
from numpy.typing import NDArray

_FLOAT32 = float(np.finfo(np.float32).eps)
_FEWEST_DIGITS = 2  # 0.5 and 0.4 stand for 0.50 and 0.40
_MOST_DIGITS = 6  # more than this is a float32 or better
_LARGEST_MISS = 0.0201  # six times 0.17. Without a limit, a long row could lose many outcomes


def adds_up(rows: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each row along the last axis, whether the rounding of its entries explains its sum."""
    miss = abs(rows.sum(-1) - 1)
    is_sound = np.asarray(miss <= _FLOAT32 * (4 + np.sqrt((rows > 0).sum(-1))))
    is_doubtful = ~is_sound & (miss < _LARGEST_MISS)
    typed = rows[is_doubtful]
    leading = np.floor(np.log10(np.where(typed > 0, typed, 1))).clip(-300) + 1
    to_decimals = _rounding_error(typed, np.ones_like(typed))
    to_significant_digits = _rounding_error(typed, 10.0**leading)
    is_sound[is_doubtful] = miss[is_doubtful] < 0.999 * np.maximum(
        to_decimals, to_significant_digits
    )
    return is_sound


def _rounding_error(rows: NDArray[np.float64], units: NDArray[np.float64]) -> NDArray[np.float64]:
    """The most by which each row can be off, if all its entries have as many digits of `units`."""
    error = np.zeros(len(rows))
    for digits in range(_MOST_DIGITS, _FEWEST_DIGITS - 1, -1):
        step = units * 10.0**-digits
        is_rounded = (abs(np.rint(rows / step) * step - rows) <= _FLOAT32 / 2 * rows).all(-1)
        error = np.where(is_rounded, (step / 2 * (rows > 0)).sum(-1), error)
    return error
