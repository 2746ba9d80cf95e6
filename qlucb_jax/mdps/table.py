"""MDPs from CSV files with one row a transition."""

import csv
import dataclasses
import io
import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import one_of
from qlucb_jax.mdps.build import from_rows
from qlucb_jax.mdps.mdp import MDP, Labels

_REQUIRED = ("state", "action", "next_state", "probability", "reward")
_HEADINGS = {name.replace("_", ""): name for name in (*_REQUIRED, "step")} | {
    "idstatefrom": "state",
    "idaction": "action",
    "idstateto": "next_state",
}
_WHOLE = re.compile(r"([+-]?\d+)([.,]0{1,2})?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is 1.234 or 1234


@dataclasses.dataclass(frozen=True)
class _Table:
    columns: dict[str, list[str]]
    lines: list[int]  # the line of each row, for errors


def from_csv(path: Path, horizon: int | None, start: Any) -> MDP:
    try:
        table = _read(unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig")))
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"it is not CSV text in UTF-8: save it as CSV UTF-8 ({error})") from None
    columns = table.columns
    states, state_index = _labels(columns["state"] + columns["next_state"])
    actions, action = _labels(columns["action"])
    steps, step = _labels(columns.get("step", ["0"] * len(action)))
    if steps not in (tuple(range(len(steps))), tuple(range(1, len(steps) + 1))):
        raise ValueError(f"steps must count from 0 or 1 without gaps, got {steps[:10]}")
    if "step" in columns and horizon not in (None, len(steps)):
        raise ValueError(f"horizon is {horizon} but the file has {len(steps)} steps")
    if horizon is None and "step" not in columns:
        raise ValueError("the file gives no horizon: pass horizon= (--horizon to the command)")
    state, following = np.split(state_index, 2)
    return from_rows(
        (step, state, action),
        (following, *_numbers(table, ("probability", "reward"))),
        (len(steps), len(states), len(actions)),
        horizon=len(steps) if horizon is None else horizon,
        start=_start_index(start, states),
        labels=Labels(path.stem, states, actions),
    )


def _read(text: str) -> _Table:
    file = io.StringIO(text)
    header_line, delimiter, header = _find_header(file)
    positions = {name: i for i, name in enumerate(header) if name in _HEADINGS.values()}
    if repeated := [name for name in positions if header.count(name) > 1]:
        raise ValueError(f"line {header_line} has two columns for {repeated[0]!r}: remove one")
    table = _Table({name: [] for name in positions}, [])
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        line, cells = header_line + reader.line_num, [cell.strip() for cell in row]
        if not any(cells):
            continue
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {line} has more cells than the header: "
                f"quote any value that contains {delimiter!r}"
            )
        for name, position in positions.items():
            if position >= len(cells) or not cells[position]:
                raise ValueError(f"line {line} has no {name}: fill it in, or remove the line")
            table.columns[name].append(cells[position])
        table.lines.append(line)
    if not table.lines:
        raise ValueError("it has a header and no transitions")
    return table


def _find_header(file: io.StringIO) -> tuple[int, str, list[str]]:
    """Read up to the first line that names every column; return its number, delimiter and names."""
    fewest_missing = list(_REQUIRED)
    for number, line in zip(range(1, 101), file, strict=False):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [_HEADINGS.get(re.sub(r"[\s_-]", "", c.lower()), c.strip()) for c in cells]
            missing = [name for name in _REQUIRED if name not in header]
            if not missing:
                while not header[-1]:
                    header.pop()
                return number, delimiter, header
            fewest_missing = min(fewest_missing, missing, key=len)
    raise ValueError(
        f"found no column for {', '.join(fewest_missing)}: the header must name "
        f"{', '.join(_REQUIRED)}, separated by commas, semicolons or tabs"
    )


def _labels(cells: list[str]) -> tuple[tuple[Any, ...], NDArray[np.intp]]:
    """The distinct labels, whole numbers ascending and names as first seen, and each cell's."""
    label: dict[str, Any] = {cell: cell for cell in cells}
    ordered = list(label)
    if all(matches := [_WHOLE.fullmatch(cell) for cell in label]):
        label = {match[0]: int(match[1]) for match in matches if match}
        ordered = sorted(set(label.values()))
    index = {value: i for i, value in enumerate(ordered)}
    return tuple(ordered), np.array([index[label[cell]] for cell in cells], np.intp)


def _numbers(table: _Table, names: tuple[str, str]) -> tuple[list[float], list[float]]:
    """Read two columns, with a decimal comma only where the file leaves no doubt about it."""
    cells = [cell for name in names for cell in table.columns[name]]
    commas = any("," in cell and not _GROUPED.fullmatch(cell) for cell in cells)

    def number(name: str, cell: str, line: int) -> float:
        text = cell.replace("\N{MINUS SIGN}", "-")
        try:
            if ("." if commas else ",") in text:
                raise ValueError
            value = float(text.removesuffix("%").replace(",", "."))
        except ValueError:
            raise ValueError(
                f"line {line}: the {name} {cell!r} is not clearly a number: write plain numbers, "
                "with one kind of decimal mark and no thousands separator"
            ) from None
        return value / 100 if text.endswith("%") else value

    first, second = (
        [number(name, *row) for row in zip(table.columns[name], table.lines, strict=True)]
        for name in names
    )
    return first, second


def _start_index(start: Any, states: tuple[Any, ...]) -> Any:
    """A start given as one of the file's labels, as an index; a distribution as it is."""
    if start is None or np.ndim(start) > 0:
        return 0 if start is None else start
    names = [str(state) for state in states]
    one_of("start state", str(start), names)
    return names.index(str(start))
