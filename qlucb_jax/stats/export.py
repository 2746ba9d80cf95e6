"""Tables for people, spreadsheets and papers. Names stay text in each."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "∞": r"$\infty$",
    "\n": " ",
}


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The table as text, index included, with each estimate and its interval in one cell."""
    flat, columns = _flat(table), {}
    for name in map(str, flat.columns):
        if f"{name}_low" in flat and f"{name}_high" in flat:
            parts = zip(flat[name], flat[f"{name}_low"], flat[f"{name}_high"], strict=True)
            columns[name] = ["{} [{}, {}]".format(*map(_text, part)) for part in parts]
        elif not (name.endswith(("_low", "_high")) and name.rpartition("_")[0] in flat):
            columns[name] = [_text(value) for value in flat[name]]
    return pd.DataFrame(columns)


def to_csv(table: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> str:
    """The table as CSV. Text that a spreadsheet would run as a formula gets a leading quote."""

    def defused(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value

    text = (
        _flat(table).map(defused).rename(columns=defused).to_csv(index=False, lineterminator="\n")
    )
    return _saved(text, path)


def to_latex(table: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> str:
    """The `readable` table as a LaTeX tabular, for the package booktabs."""
    cells = readable(table)
    header, *rows = (
        " & ".join("{" + str(cell).translate(str.maketrans(_LATEX)) + "}" for cell in row) + r" \\"
        for row in (cells.columns, *cells.values)
    )
    opening = rf"\begin{{tabular}}{{{'l' * len(cells.columns)}}}"
    lines = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    return _saved("\n".join(lines), path)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index() if any(table.index.names) else table


def _text(value: Any) -> str:
    if np.asarray(value).dtype.kind != "f":
        return str(value)
    value = float(value)
    if not np.isfinite(value):
        return "" if np.isnan(value) else "∞" if value > 0 else "-∞"
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _saved(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(text, "utf-8")
    return text
