"""A table as a reader sees it: each estimate together with its uncertainty, in one cell."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


class Column(NamedTuple):
    """Values, with an interval if one can be trusted, or else with a standard error if known."""

    values: pd.Series
    interval: tuple[pd.Series, pd.Series] | None = None
    error: pd.Series | None = None

    def texts(self, number: Callable[[float], str], plus_minus: str, unit: str = "") -> list[str]:
        """The cells of a column of floats. `unit` follows each standard error."""
        cells = [number(value) for value in self.values]
        if self.error is not None:
            return [
                f"{cell}{plus_minus}{number(error)}{unit}" if np.isfinite(error) else cell
                for cell, error in zip(cells, self.error, strict=True)
            ]
        if self.interval is not None:
            return [
                f"{cell} [{number(low)}, {number(high)}]" if _is_bounded(low, high) else cell
                for cell, low, high in zip(cells, *self.interval, strict=True)
            ]
        return cells


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as columns, unless the index only numbers the rows."""
    if not isinstance(table, pd.DataFrame):
        raise ValueError(
            f"table must be a DataFrame, such as ql.stats.summary returns, got a "
            f"{type(table).__name__}: ql.stats.final_values(results) makes one of the runs"
        )
    is_labelled = any(table.index.names) or table.index.dtype.kind not in "iu"
    return (table.reset_index() if is_labelled else table).rename(columns=str)


def columns_of(table: pd.DataFrame) -> dict[str, Column]:
    """The columns to show. Those that hold another's interval or standard error are folded in."""
    frame = flat(table)
    columns = {}
    folded = set()
    for name in frame.columns:
        low_name = f"{name}_low"
        high_name = f"{name}_high"
        error_name = f"{name.removesuffix('mean')}se" if name.endswith("mean") else f"{name}_se"
        column = Column(frame[name])
        is_open = frame[name].notna()
        if low_name in frame and high_name in frame:
            column = Column(frame[name], interval=(frame[low_name], frame[high_name]))
            is_open = ~_is_bounded(frame[low_name], frame[high_name])
            folded |= {low_name, high_name}
        if error_name in frame:
            if (is_open & np.isfinite(frame[error_name])).any():
                column = Column(frame[name], error=frame[error_name])
            folded.add(error_name)
        columns[name] = column
    return {name: column for name, column in columns.items() if name not in folded}


def number_text(value: float, digits: int | None = None) -> str:
    """`digits` decimal places or, by default, four significant figures. NaN is empty."""
    if not np.isfinite(value):
        return "" if np.isnan(value) else "∞" if value > 0 else "-∞"
    if digits is not None:
        return f"{value:z.{digits}f}"
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def cell_text(value: object) -> str:
    return number_text(float(value)) if isinstance(value, float | np.floating) else str(value)


def _is_bounded(low: pd.Series | float, high: pd.Series | float) -> pd.Series:
    return np.isfinite(low) | np.isfinite(high)
