"""Catch a mistyped state name, which would otherwise become a state of its own."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qlucb_jax.mdps.mdp import Labels

_FEWEST_LETTERS = 5  # shorter names are often one letter apart on purpose


def refuse_slips(labels: Labels, is_suspect: NDArray[np.bool_]) -> None:
    """Refuse a suspect state whose name is nearly another's. Names may differ in digits."""
    names = [name for name in labels.states or () if isinstance(name, str)]
    suspects = defaultdict(list)
    for state in np.flatnonzero(is_suspect).tolist():
        if isinstance(name := labels.state(state), str):
            for pattern in _patterns(name):
                suspects[pattern].append(name)
    for name in names if suspects else ():
        for pattern in _patterns(name):
            for suspect in suspects.get(pattern, ()):
                if suspect != name:
                    raise ValueError(
                        f"state {suspect!r} lacks transitions, and looks like a slip for {name!r}: "
                        "correct it or, if it is meant, give it a row to itself"
                    )


def _patterns(name: str) -> Iterator[str]:
    """Two names share one if they differ in case, spaces, one letter or the order of two."""
    plain = "".join(name.casefold().split())
    yield plain
    letters = sum(map(str.isalpha, plain))
    for i in range(len(plain) + 1):
        if letters + 1 >= _FEWEST_LETTERS:
            yield f"{plain[:i]}\0{plain[i:]}"
        if letters >= _FEWEST_LETTERS and plain[i : i + 1].isalpha():
            yield f"{plain[:i]}\0{plain[i + 1 :]}"
            if plain[i + 1 : i + 2].isalpha():
                pair = "".join(sorted(plain[i : i + 2]))
                yield f"{plain[:i]}\0{pair}\0{plain[i + 2 :]}"
