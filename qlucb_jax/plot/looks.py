"""The colour, dashes and marker of each line. Dashes and markers tell lines apart in grey."""

import itertools
from collections.abc import Sequence
from typing import Any

from matplotlib.colors import hsv_to_rgb, to_hex

Style = dict[str, Any]  # properties of a Matplotlib line

# Okabe and Ito's colours without their yellow, which is faint on white, and then darker ones.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#000000", "#882255", "#999933", "#5B2FC2", "#808080", "#7A4A12"),
)
_DASHES = ("-", "--", "-.", (0, (3, 1, 1, 1, 1, 1)), (0, (7, 1.5)))
_MARKERS = "os^Dv<P>Xp*h"
_GOLDEN_RATIO = 0.618034  # its multiples, modulo 1, stay well apart
MOST_LINES = len(_COLOURS)  # that can be told apart at a glance


def looks(orders: Sequence[int]) -> list[Style]:
    """A different look for each line. It follows the line's order, unless that look is taken."""
    slots: dict[int, int] = {}
    lines = sorted(range(len(orders)), key=orders.__getitem__)
    for line in lines:
        if orders[line] % MOST_LINES not in slots.values():
            slots[line] = orders[line] % MOST_LINES
    taken = set(slots.values())
    free = (slot for slot in itertools.count() if slot not in taken)
    slots |= {line: next(free) for line in lines if line not in slots}
    return [_look(slots[line]) for line in range(len(orders))]


def at_every_point(style: Style) -> Style:
    return changed(style, markevery=None)


def changed(style: Style, **properties: object) -> Style:
    return style | properties


def _look(slot: int) -> Style:
    spread = slot * _GOLDEN_RATIO % 1
    generated = to_hex(tuple(hsv_to_rgb((spread, 0.85, 0.5 + 0.15 * (slot % 3)))))
    return {
        "color": _COLOURS[slot] if slot < MOST_LINES else generated,
        "linestyle": _DASHES[slot % len(_DASHES)],
        "marker": _MARKERS[slot % len(_MARKERS)],
        "markevery": (0.05 + 0.2 * spread, 0.25),  # staggered, so that lines that meet both show
    }
