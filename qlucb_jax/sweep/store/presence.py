"""Whether a call is at work in a folder.

A reader that tried the folder's own lock could get a writer refused. So a writer holds a second
lock, only to be seen. The system frees it when the writer ends, even by a kill.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

_SIGN = ".running"
_WAIT_SECONDS = 1.0  # a reader holds the sign for microseconds, unless it is suspended


@contextlib.contextmanager
def announced(folder: Path) -> Iterator[None]:
    """Be seen at work in the folder if possible, and work in any case."""
    import filelock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(filelock.Timeout, OSError):
            held.enter_context(filelock.FileLock(folder / _SIGN, timeout=_WAIT_SECONDS))
        yield


def is_running(folder: Path) -> bool:
    """It writes nothing, and so works in a folder that is somebody else's."""
    if sys.platform == "win32":  # which has no shared lock, but where only a kill leaves the file
        return (folder / _SIGN).exists()
    import fcntl

    try:
        with (folder / _SIGN).open("rb") as sign:
            fcntl.flock(sign, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:  # no call has written here, or no call can: the filesystem has no locks
        return False
    return False
