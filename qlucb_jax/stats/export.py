"""Tables for people and for spreadsheets. Names stay text in each."""

import os
import re
from pathlib import Path

import pandas as pd

from qlucb_jax.stats.cells import cell_text, columns_of, flat, number_text

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The table as text, index included, with each estimate and its uncertainty in one cell.

    A cell reads `852.9 [840.1, 866.3]` with an interval. Where no interval can be trusted, a mean
    reads `852.9 ± 6.2 (s.e.)`, with its standard error, and any other estimate stands alone.

    Args:
        table: A table from `ql.stats`, or some of its rows and columns.
    """
    return pd.DataFrame(
        {
            name: column.texts(number_text, " ± ", " (s.e.)")
            if column.values.dtype.kind == "f"
            else [cell_text(value) for value in column.values]
            for name, column in columns_of(table).items()
        }
    )


def to_text(table: pd.DataFrame) -> str:
    """The `readable` table as aligned lines to print, with no row or column left out.

    Args:
        table: A table from `ql.stats`, or some of its rows and columns.
    """
    cells = readable(table).map(lambda text: CONTROL_CHARACTERS.sub(" ", text))
    return str(cells.to_string(index=False))


def to_csv(table: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> str:
    """The table as CSV, with every digit. Text that would run as a formula gets a leading quote.

    Args:
        table: A table from `ql.stats`, or some of its rows and columns.
        path: A file to write it to as well.
    """
    frame = flat(table).apply(
        lambda column: column if column.dtype.kind in "fiub" else column.map(_defused)
    )
    # The writer quotes only the line breaks that its own line ending holds, so it is given both.
    pieces = frame.rename(columns=_defused).to_csv(index=False, lineterminator="\r\n").split('"')
    pieces[::2] = [unquoted.replace("\r\n", "\n") for unquoted in pieces[::2]]
    return saved('"'.join(pieces), path)


def saved(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        Path(path).expanduser().write_text(text, "utf-8", newline="")
    return text


def _defused(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
