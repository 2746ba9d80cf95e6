"""Tables for papers."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from qlucb_jax._checks import one_of, whole
from qlucb_jax.stats.cells import Column, cell_text, columns_of, flat, number_text
from qlucb_jax.stats.export import CONTROL_CHARACTERS, saved
from qlucb_jax.stats.samples import more_is_better

_GREEK = (
    "α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ι iota κ kappa "
    "λ lambda μ mu ν nu ξ xi π pi ρ rho σ sigma τ tau υ upsilon φ varphi χ chi ψ psi ω omega "
    "Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Φ Phi Ψ Psi Ω Omega"
)
_SYMBOLS = "∞ infty ± pm √ surd ≤ leq ≥ geq ≈ approx ≠ neq"
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {sign: f"$\\{name}$" for sign, name in re.findall(r"(\S) (\w+)", f"{_GREEK} {_SYMBOLS}")}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
    }
)
_SCORE = re.compile(r"(?:(.+)_)?(mean|median|iqm|(?:q|cvar)[\d.]+|difference)")


def to_latex(
    table: pd.DataFrame,
    path: str | os.PathLike[str] | None = None,
    *,
    columns: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | Mapping[str, int] | None = None,
    bold: bool | Mapping[str, str] = False,
) -> str:
    """The `readable` table as a LaTeX tabular, for the package booktabs.

    Args:
        table: A table from `ql.stats`, or some of its rows and columns.
        path: A file to write it to as well.
        columns: The columns to show, in order, by the names that `readable` gives them.
        labels: LaTeX to put in place of the name of a column, an agent or an MDP. It is copied as
            it is, so it may hold maths. All other text is escaped.
        digits: Decimal places, as one number for the estimates or as `{column: places}`. Other
            numbers have four significant figures.
        bold: True marks the best agent on each MDP in each column of estimates: the least, or for
            reward the greatest. `{column: "min"}` or `{column: "max"}` makes the choice yours. It
            compares the estimates only, and is not a test of significance.
    """
    known = columns_of(table)
    labels = labels or {}
    shown = list(known) if columns is None else [columns] if isinstance(columns, str) else columns
    if not isinstance(digits, Mapping):
        digits = {} if digits is None else dict.fromkeys(_estimates(known), digits)
    if not isinstance(bold, Mapping):
        bold = _directions(table, known) if bold else {}
    for name in (*shown, *digits, *bold):
        one_of("column", name, known)
    places = {name: whole("digits", count, 0) for name, count in digits.items()}

    printed = []
    for name in shown:
        column = known[name]
        is_best = _is_best(table, name, bold[name]) if name in bold else [False] * len(table)
        heading = _text(name, labels) + r" $\pm$ s.e." * (column.error is not None)
        printed.append([heading, *_cells(column, labels, places.get(name), is_best)])
    header, *rows = (
        " & ".join(f"{{{cell}}}" for cell in row) + r" \\" for row in zip(*printed, strict=True)
    )
    alignment = "".join("r" if _is_numeric(known[name]) else "l" for name in shown)
    opening = rf"\begin{{tabular}}{{{alignment}}}"
    lines = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    return saved("\n".join(lines), path)


def _cells(
    column: Column, labels: Mapping[str, str], places: int | None, is_best: Sequence[bool]
) -> list[str]:
    if not _is_numeric(column):
        return [_text(cell_text(value), labels) for value in column.values]
    if column.values.dtype.kind != "f":
        places = 0
    cells = column.texts(partial(_number, places=places), r" \pm ")
    cells = [cell.replace(" [", r"\ [") for cell in cells]
    return [
        cell and r"\boldmath" * best + f"${cell}$"
        for cell, best in zip(cells, is_best, strict=True)
    ]


def _text(text: str, labels: Mapping[str, str]) -> str:
    if text in labels:
        return labels[text]
    escaped = CONTROL_CHARACTERS.sub(" ", text).translate(_ESCAPES)
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def _number(value: float, places: int | None) -> str:
    text = number_text(value, places).replace("∞", r"\infty")
    return re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", text)


def _is_numeric(column: Column) -> bool:
    return column.values.dtype.kind in "fiu"


def _estimates(columns: Mapping[str, Column]) -> list[str]:
    """The columns that `digits` rounds. A setting such as c1 = 0.002 must not become 0.0."""
    estimates = [
        name
        for name, column in columns.items()
        if column.interval is not None
        or column.error is not None
        or _SCORE.fullmatch(name)
        or name.rpartition("_")[2] == "sd"
    ]
    return estimates or [name for name, column in columns.items() if _is_numeric(column)]


def _directions(table: pd.DataFrame, columns: Mapping[str, Column]) -> dict[str, str]:
    directions = {
        name: "max" if more_is_better(score[1] or table.attrs.get("variable")) else "min"
        for name in columns
        if (score := _SCORE.fullmatch(name))
    }
    if not directions:
        raise ValueError('bold cannot tell what is best in this table: pass bold={column: "min"}')
    return directions


def _is_best(table: pd.DataFrame, name: str, direction: str) -> list[bool]:
    """Whether each row is the best among those that differ only in their agent."""
    one_of("direction of bold", direction, ("min", "max"))
    frame = flat(table)
    rivals = [frame[key] for key in ("mdp", "target", "size") if key in frame]
    best = frame[name].groupby(rivals or np.zeros(len(frame))).transform(direction)
    return list((frame[name] == best) & np.isfinite(frame[name]))
