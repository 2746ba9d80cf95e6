"""The episodes at which results are kept."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import fits, one_of, whole

RecordChoice = int | str | Sequence[int] | NDArray[np.integer] | None

MAX_EPISODES = 2**31 - 1  # visit counts are int32
_ROUND_NUMBERS = (
    np.outer(10 ** np.arange(9), [10, 12, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90]) // 10
)


def recorded_episodes(episodes: int, record: RecordChoice = None) -> NDArray[np.int64]:
    """The episodes, counted from 1, that `record=` keeps. The last is always among them.

    The default joins an even grid, whose step is a power of two, to twelve round numbers a
    decade. So a longer run asks for no early episode that a shorter one left out, and can
    continue it.
    """
    episodes = whole("episodes", episodes, 1, MAX_EPISODES)
    if record is None:
        step = 1 if episodes <= 200 else 1 << ((episodes - 1) // 180).bit_length()
        points = np.append(
            np.arange(step, episodes, step), _ROUND_NUMBERS[episodes > _ROUND_NUMBERS]
        )
    elif isinstance(record, str) or np.ndim(record) == 0:
        if isinstance(record, str):
            one_of("record", record, ["all"])
        count = episodes if isinstance(record, str) else min(whole("record", record), episodes)
        fits(f"recording {count:,} episodes", 32 * count, "pass a smaller record=")
        points = np.arange(1, count + 1) * episodes // count
    else:
        points = np.array(
            [whole("each episode in record", k, 1, episodes) for k in np.ravel(record).tolist()]
        )
    return np.union1d(points, [episodes]).astype(np.int64)
