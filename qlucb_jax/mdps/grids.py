"""Grid worlds, open or drawn as a text map."""

from collections.abc import Mapping

import numpy as np

from qlucb_jax._checks import one_of, whole, within
from qlucb_jax.mdps.build import from_outcomes, require_room
from qlucb_jax.mdps.mdp import MDP, Labels, Table

_MOVES = {"left": (0, -1), "right": (0, 1), "down": (1, 0), "up": (-1, 0)}
_LAYOUTS = {
    "two_rooms": """
        S....#.....
        .....#.....
        ...........
        .....#.....
        .....#....G
    """,
    "four_rooms": """
        S...#....
        .........
        ....#....
        ....#....
        #.#####.#
        ....#....
        ....#....
        .........
        ....#...G
    """,
}


def grid_world(
    rows: int = 10,
    columns: int = 5,
    *,
    success: float = 0.85,
    horizon: int = 100,
    layout: str | None = None,
    rewards: Mapping[str, float] | None = None,
) -> MDP:
    """The grid of Ménard et al. (2021): start in one corner, and earn 1 a step in the opposite one.

    A move into a wall or off the grid stays put. Any other succeeds with probability `success`,
    and otherwise goes to one of the other open neighbours.

    Args:
        rows: The height of an open grid.
        columns: Its width.
        success: The probability that a move goes as intended.
        horizon: The steps in an episode.
        layout: In place of an open grid: "two_rooms", "four_rooms" or a text map with `#` for a
            wall, `.` for floor, `S` for a start and `G` for a reward of 1. States are the open
            cells in reading order.
        rewards: The reward of any other character in the map.
    """
    within("success", success, 0, 1)
    paid = {".": 0.0, "S": 0.0, "G": 1.0, **(rewards or {})}
    if layout is None:
        rows, columns = whole("rows", rows), whole("columns", columns)
        require_room(rows * columns, 4, 5)
        cells = np.full((rows, columns), ".")
        cells[-1, -1] = "G"
        start = np.arange(cells.size) == 0
    else:
        cells = _read_map(_LAYOUTS.get(layout, layout), [*paid, "#"])
        start = cells[cells != "#"] == "S"

    row, column = np.nonzero(cells != "#")
    here = np.arange(len(row))
    numbers = np.full(np.add(cells.shape, 1), -1)  # the extra row and column wall in all four sides
    numbers[row, column] = here
    neighbours = np.stack([numbers[row + i, column + j] for i, j in _MOVES.values()], -1)
    is_open = neighbours >= 0  # [S, move]
    others = is_open.sum(-1)[:, None, None] - 1
    intended, astray = np.where(others > 0, success, 1), (1 - success) / np.maximum(others, 1)
    moves = np.where(np.eye(4), intended, astray) * is_open[:, :, None] * is_open[:, None, :]
    name = layout if layout in _LAYOUTS else "grid_world"
    parameters = {"rows": cells.shape[0], "columns": cells.shape[1], "success": success}
    return from_outcomes(
        np.column_stack([neighbours, here])[None, None, :, None],
        np.concatenate([moves, ~is_open[..., None]], -1),
        np.array([paid[cell] for cell in cells[row, column]])[:, None, None],
        horizon,
        start / start.sum(),
        [Labels(name, actions=tuple(_MOVES), parameters=parameters)],
    )[0]


def _read_map(text: str, characters: list[str]) -> Table:
    lines = ["".join(line.split()) for line in text.splitlines() if line.strip()]
    if len(set(map(len, lines))) != 1 or "S" not in text:
        raise ValueError(
            f"layout must be one of {list(_LAYOUTS)}, or a map with rows of equal length and an S"
        )
    for character in sorted(set("".join(lines))):
        one_of("character in layout (give its reward in rewards=)", character, characters)
    return np.array([list(line) for line in lines])
