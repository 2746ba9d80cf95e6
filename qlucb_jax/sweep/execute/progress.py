"""The progress bar."""

import contextlib
import sys
import warnings
from collections.abc import Iterator

from qlucb_jax.sweep.execute.runners import Progress


@contextlib.contextmanager
def progress_bar(total: int, done: int, show: bool | None) -> Iterator[Progress]:
    """A bar of steps. By default it appears after a second, in a terminal or a notebook."""
    with warnings.catch_warnings(action="ignore"):  # without ipywidgets, a notebook gets text
        from tqdm.auto import tqdm

    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    with tqdm(
        total=total,
        initial=done,
        unit=" steps",
        unit_scale=True,
        disable=not (is_watched if show is None else show),
        delay=1.0 if show is None else 0.0,
    ) as bar:

        def advance(steps: int) -> None:
            with bar.get_lock():
                bar.update(steps)

        yield advance
