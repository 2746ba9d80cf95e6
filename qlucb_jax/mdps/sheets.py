"""The cells below a table's header, from a text file or a workbook."""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from qlucb_jax.mdps.array_files import reading, require_room, unpacked_size

REQUIRED = ("state", "action", "next_state", "probability", "reward")
_HEADINGS = {name.replace("_", ""): name for name in (*REQUIRED, "step", "done", "model")} | {
    "idstatefrom": "state",
    "idaction": "action",
    "idstateto": "next_state",
    "idoutcome": "model",
    "terminated": "done",
    "terminal": "done",
}
_TITLE_LINES = 100
_LONGEST_LINE = 2**16
_CHUNK_CELLS = 2**21
_SPARE_COLUMNS = 3  # past the header's. A row may fill none of them


class Sheet(NamedTuple):
    headings: list[str]  # as written
    positions: dict[str, int]  # of the columns that are read
    delimiter: str | None
    chunks: Callable[[], Iterator[pd.DataFrame]]  # of text, indexed by the number of the line


def from_text(path: Path) -> Sheet:
    require_room(path.stat().st_size)
    with path.open(encoding="utf-8-sig") as file:
        lines = [file.readline(_LONGEST_LINE) for _ in range(_TITLE_LINES)]
    candidates = [(number, mark) for number in range(len(lines)) for mark in ",;\t|"]
    splits = (
        csv.reader([lines[n]], delimiter=mark, skipinitialspace=True) for n, mark in candidates
    )
    found, cells = _find_header(next(split, []) for split in splits)
    title_lines, delimiter = candidates[found]
    headings, positions = _columns(cells)
    width = len(cells) + _SPARE_COLUMNS

    def chunks() -> Iterator[pd.DataFrame]:
        with path.open(encoding="utf-8-sig") as file:
            for _ in range(title_lines):
                file.readline(_LONGEST_LINE)
            try:
                for chunk in pd.read_csv(
                    file,
                    sep=delimiter,
                    names=range(width),
                    dtype=object,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    chunksize=_CHUNK_CELLS // width + 1,
                    low_memory=False,
                ):
                    yield chunk.set_axis(chunk.index + title_lines + 1).loc[title_lines + 2 :]
            except pd.errors.ParserError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    raise too_many_cells(int(line[1]) + title_lines, delimiter) from None
                raise ValueError(f"a quote is never closed, or it is damaged ({error})") from None

    return Sheet(headings, positions, delimiter, chunks)


def from_workbook(path: Path) -> Sheet:
    fix = "save it as an Excel workbook (.xlsx), or as CSV"
    with reading(fix):
        size = unpacked_size(path)
    require_room(size)
    with reading(fix), warnings.catch_warnings(action="ignore"):  # they are about styles
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
    texts = {name: sheet.map(str) for name, sheet in sheets.items()}
    tops = {name: sheet.head(_TITLE_LINES).to_numpy().tolist() for name, sheet in texts.items()}
    tables = [name for name, top in tops.items() if not all(map(_missing, top))]
    if len(tables) > 1:
        raise ValueError(f"its sheets {tables} each hold an MDP: save the one that you mean alone")
    title_lines, cells = _find_header(tops[tables[0]] if tables else chain(*tops.values()))
    sheet = texts[tables[0]]
    rows = sheet.set_axis(sheet.index + 1).loc[title_lines + 2 :].astype(object)
    return Sheet(*_columns(cells), delimiter=None, chunks=lambda: iter([rows]))


def too_many_cells(line: int, delimiter: str | None) -> ValueError:
    fix = f"quote any value that contains {delimiter!r}" if delimiter else "give each a heading"
    return ValueError(f"line {line} has more cells than the header: {fix}")


def _find_header(candidates: Iterable[list[str]]) -> tuple[int, list[str]]:
    """The first that names every column, and its place."""
    fewest_missing = list(REQUIRED)
    for place, cells in enumerate(candidates):
        if not (missing := _missing(cells)):
            return place, cells
        fewest_missing = min(fewest_missing, missing, key=len)
    raise ValueError(
        f"found no column for {', '.join(fewest_missing)}: the header must name "
        f"{', '.join(REQUIRED)}, in text separated by commas, semicolons or tabs"
    )


def _missing(cells: list[str]) -> list[str]:
    names = set(map(_meaning, cells))
    return [name for name in REQUIRED if name not in names]


def _columns(cells: list[str]) -> tuple[list[str], dict[str, int]]:
    headings = [cell.strip() for cell in cells]
    while not headings[-1]:
        headings.pop()
    positions: dict[str, int] = {}
    for position, name in enumerate(map(_meaning, headings)):
        if name in positions:
            both = headings[positions[name]], headings[position]
            raise ValueError(f"the header has two columns for {name!r}, {both}: keep one")
        if name:
            positions[name] = position
    return headings, positions


def _meaning(heading: str) -> str | None:
    return _HEADINGS.get(re.sub(r"[\s_-]", "", heading.lower()))
