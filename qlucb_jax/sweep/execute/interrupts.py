"""Ctrl-C and SIGTERM at a moment of our choosing."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def deferred_interrupts(*, sigterm_too: bool) -> Iterator[Callable[[], None]]:
    """Hold back a first signal until the yielded function is called, or the block ends.

    Python drops a KeyboardInterrupt that lands in a finaliser, and a sweep runs many of those.
    SIGTERM becomes a SystemExit, so that work is saved on the way out.
    A caller's own handlers are left alone.
    """
    usual: dict[int, object] = {signal.SIGINT: signal.default_int_handler}
    if sigterm_too:
        usual[signal.SIGTERM] = signal.SIG_DFL
    is_main = threading.current_thread() is threading.main_thread()
    ours = {number: signal.getsignal(number) for number in usual if is_main}
    ours = {number: handler for number, handler in ours.items() if handler is usual[number]}
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, ours[number])

    def check() -> None:
        if signal.SIGTERM in received:
            raise SystemExit(128 + signal.SIGTERM)
        if received:
            raise KeyboardInterrupt

    for number in ours:
        signal.signal(number, note)
    try:
        yield check
    finally:
        for number, handler in ours.items():
            signal.signal(number, handler)
    check()
