"""Spent buffers, kept for the next tile of their program: fresh memory costs a fault a page."""

import threading
from typing import NamedTuple

from qlucb_jax.engine.program import Buffers, Program
from qlucb_jax.plain.state import size_in_bytes

_KEPT_WHEN_IDLE = 2**26  # bytes


class _Spare(NamedTuple):
    program: Program
    buffers: Buffers


_lock = threading.Lock()
_spares: list[_Spare] = []


def take(program: Program) -> Buffers | None:
    """Spare buffers of this program. If it has none, another's go, to make room for new ones."""
    with _lock:
        own = [i for i, spare in enumerate(_spares) if spare.program is program]
        if own:
            return _spares.pop(own[-1]).buffers
        del _spares[:1]
        return None


def give(program: Program, buffers: Buffers) -> None:
    with _lock:
        _spares.append(_Spare(program, buffers))


def release_memory() -> None:
    """Keep only a little, for the next call."""
    with _lock:
        while sum(size_in_bytes(spare.buffers) for spare in _spares) > _KEPT_WHEN_IDLE:
            del _spares[0]
