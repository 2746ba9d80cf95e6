"""Turn a sheet's text into numbers and labels, a chunk at a time."""

import re
import unicodedata
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qlucb_jax.mdps.mdp import Label
from qlucb_jax.mdps.sheets import Sheet, too_many_cells

_WHOLE = re.compile(r"([+-]?\d+)([.,]0{1,2})?")
_GROUPED = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is 1.234 or 1234
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "0,0", ""), False
)


class Columns(NamedTuple):
    values: dict[str, NDArray[Any]]  # a number, or a position in `texts`, for each row
    texts: list[str]

    def select(self, rows: NDArray[np.bool_]) -> "Columns":
        return self._replace(values={name: column[rows] for name, column in self.values.items()})

    def labelled(self, *names: str) -> tuple[tuple[Label, ...], list[NDArray[np.int32]]]:
        """The labels that these columns share, and each column as positions among them.

        Whole numbers are in ascending order, and names in order of first appearance.
        """
        seen = pd.unique(np.concatenate([pd.unique(self.values[name]) for name in names]))
        labels: list[Label] = [self.texts[i] for i in seen]
        ordered = labels
        if all(matches := [_WHOLE.fullmatch(self.texts[i]) for i in seen]):
            labels = [int(match[1]) for match in matches if match]
            ordered = sorted(set(labels))
        position = {label: i for i, label in enumerate(ordered)}
        lookup = np.zeros(len(self.texts), np.int32)
        lookup[seen] = [position[label] for label in labels]
        return tuple(ordered), [lookup[self.values[name]] for name in names]


class _Example(NamedTuple):
    line: int
    column: str
    text: str

    def unclear(self) -> ValueError:
        return ValueError(
            f"line {self.line}: the {self.column} {self.text!r:.40} is not clearly a number: write "
            "plain numbers, with one kind of decimal mark and no thousands separator"
        )


def read(sheet: Sheet, positions: dict[str, int]) -> Columns:
    """The columns at `positions`, without the empty rows."""
    reader = _Reader(sheet)
    parts = defaultdict(list)
    for chunk in sheet.chunks():
        for name, part in reader.convert(chunk, positions).items():
            parts[name].append(part)
    values = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    if not len(values.get("state", ())):
        raise ValueError("it has a header and no transitions")
    reader.require_one_decimal_mark()
    return Columns(values, list(reader.codes.texts))


class _Codes(dict[str, int]):
    """Numbers each text as it is first seen. Spaces around it and Unicode's forms do not count."""

    def __init__(self) -> None:
        self.texts = {"": 0}

    def __missing__(self, cell: str) -> int:
        text = unicodedata.normalize("NFC", cell.strip())
        self[cell] = code = self.texts.setdefault(text, len(self.texts))
        return code


class _Reader:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self.codes = _Codes()
        self._first: dict[str, _Example] = {}  # by mark, the first number that holds it
        self._decimal_marks: set[str] = set()  # those that some number shows to be one

    def convert(self, chunk: pd.DataFrame, positions: dict[str, int]) -> dict[str, NDArray[Any]]:
        for position in chunk.columns[len(self._sheet.headings) :]:
            if "".join(chunk[position].tolist()).strip():
                line = chunk.index[self._codes(chunk[position]) != 0][0]
                raise too_many_cells(line, self._sheet.delimiter)
        states = self._codes(chunk[positions["state"]])
        if (stateless := states == 0).any():
            is_empty = (chunk[stateless].map(str.strip) == "").all(axis=1)
            is_kept = ~chunk.index.isin(is_empty.index[is_empty])
            chunk = chunk[is_kept]
            states = states[is_kept]
        converted: dict[str, NDArray[Any]] = {}
        for name, position in positions.items():
            if name in ("probability", "reward"):
                converted[name] = self._numbers(name, chunk[position])
            elif name == "done":
                converted[name] = self._truths(chunk[position])
            else:
                converted[name] = codes = (
                    states if name == "state" else self._codes(chunk[position])
                )
                for line in chunk.index[codes == 0][: name in self._sheet.positions]:
                    raise _blank(line, name)
        return converted

    def require_one_decimal_mark(self) -> None:
        is_european = "," in self._decimal_marks
        if is_european and "." in self._first:
            raise self._first["."].unclear()
        if not is_european and "," in self._first:
            raise self._first[","].unclear()
        if self._sheet.delimiter == ";" and "." in self._first.keys() - self._decimal_marks:
            line, column, text = self._first["."]
            raise ValueError(
                f"line {line}: the {column} {text!r} is ambiguous, as no other number shows the "
                f"decimal mark: write {text.replace('.', '')}, or {text}0 if the point is decimal"
            )

    def _codes(self, cells: pd.Series) -> NDArray[np.int32]:
        """Each cell's position in `texts`, which is 0 for an empty one."""
        return np.fromiter(map(self.codes.__getitem__, cells.tolist()), np.int32, len(cells))

    def _truths(self, cells: pd.Series) -> NDArray[np.bool_]:
        codes, distinct = pd.factorize(cells)
        truths = [_TRUTHS.get(text.strip().lower()) for text in distinct.tolist()]
        if None in truths:
            line = cells.index[codes == truths.index(None)][0]
            heading = self._sheet.headings[self._sheet.positions["done"]]
            raise ValueError(
                f"line {line}: {heading} must be true or false, got {cells[line]!r:.40}"
            )
        return np.asarray(np.array(truths, bool)[codes])

    def _numbers(self, name: str, cells: pd.Series) -> NDArray[np.float64]:
        texts = cells.tolist()
        joined = "".join(texts)
        for mark in {mark for mark in ".," if mark in joined} - self._decimal_marks:
            for line, text in zip(cells.index, texts, strict=True):
                if mark in text:
                    self._first.setdefault(mark, _Example(line, name, text.strip()))
                    if name == "probability" or not _GROUPED.fullmatch(text.strip()):
                        self._decimal_marks.add(mark)
                        break
        plain = [text.replace(",", ".") for text in texts] if "," in joined else texts
        try:
            return np.fromiter(map(float, plain), float, len(plain))
        except ValueError:
            codes, distinct = pd.factorize(np.array(plain, object))
        values = [_number(text) for text in distinct]
        if None in values:
            row = int(np.argmax(codes == values.index(None)))
            example = _Example(cells.index[row], name, texts[row].strip())
            raise example.unclear() if example.text else _blank(example.line, name)
        return np.asarray(np.array(values, float)[codes])


def _number(text: str) -> float | None:
    """A number, a fraction or a percentage."""
    text = text.strip().replace("\N{MINUS SIGN}", "-").replace("∞", "inf")
    numerator, is_fraction, denominator = text.removesuffix("%").partition("/")
    try:
        value = float(numerator) / float(denominator) if is_fraction else float(numerator)
    except (ValueError, ZeroDivisionError):
        return None
    return value / 100 if text.endswith("%") else value


def _blank(line: int, name: str) -> ValueError:
    return ValueError(f"line {line} has no {name}: fill it in")
