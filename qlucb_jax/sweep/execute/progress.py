"""The progress bar: the steps played, the episode reached and the regret so far."""

import contextlib
import math
import sys
import time
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qlucb_jax.sweep.execute.runners import Advance, Progress
from qlucb_jax.sweep.plan.outline import Outline

_FORMAT = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}, {rate_fmt}{postfix}"
_SILENT_SECONDS = 2.0  # after which a tile is taken to be waiting for its turn


@contextlib.contextmanager
def progress_bar(
    outline: Outline, reached: NDArray[np.int64], show: bool | None
) -> Iterator[Progress]:
    """A bar of steps. By default it appears after a second, in a terminal or a notebook."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    if not (is_watched if show is None else show):
        yield lambda _: None
        return
    with warnings.catch_warnings(action="ignore"):  # without ipywidgets, a notebook gets text
        from tqdm.auto import tqdm

    caption = Caption(outline)
    with tqdm(
        total=outline.steps(outline.episodes),
        initial=outline.steps(reached),
        unit=" steps",
        unit_scale=True,
        bar_format=_FORMAT,
        delay=1.0 if show is None else 0.0,
    ) as bar:

        def update(advance: Advance) -> None:
            with bar.get_lock():
                bar.set_postfix_str(caption.after(advance), refresh=False)
                bar.update(advance.steps)

        yield update


class Caption:
    """The words beside the bar. They follow one tile to its end, and so do not flicker."""

    def __init__(self, outline: Outline) -> None:
        self._episodes = outline.episodes
        self._seeds = len(outline.seeds)
        self._variable = regret_variable(outline)
        self._labels = [outline.coordinates[axis].values for axis in ("agent", "mdp")]
        self._text = ""
        self._followed = -1  # the tile's first run
        self._follow_until = -math.inf

    def after(self, advance: Advance) -> str:
        now = time.monotonic()
        if advance.runs[0] == self._followed or now > self._follow_until:
            is_over = advance.reached == self._episodes
            self._followed = advance.runs[0]
            self._follow_until = -math.inf if is_over else now + _SILENT_SECONDS
            self._text = self._describe(advance)
        return self._text

    def _describe(self, advance: Advance) -> str:
        text = f"episode {advance.reached:,}"
        if self._variable is None:
            return text
        # A tile may mix agents and MDPs, whose mean would say nothing of any one.
        pairs = advance.runs // self._seeds
        regret = advance.latest[self._variable][pairs == pairs[0]].mean()
        text += f", {self._variable} {rounded(regret)}"
        places = divmod(pairs[0], len(self._labels[1]))
        names = [axis[i] for axis, i in zip(self._labels, places, strict=True) if len(axis) > 1]
        return f"{text} ({' on '.join(map(printable, names))})" if names else text


def regret_variable(outline: Outline) -> str | None:
    """The variable that gives the regret so far, if one is measured."""
    curves = [name for name, v in outline.variables.items() if v.is_recorded and not v.dims]
    return next((name for name in ("regret", "gap_regret") if name in curves), None)


def rounded(regret: float) -> str:
    return f"{regret:,.0f}" if abs(regret) >= 1000 else f"{regret:.4g}"


def printable(label: str) -> str:
    """A label with its control characters spelt out, since a terminal would obey them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in label)
