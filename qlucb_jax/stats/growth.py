"""How regret grows with the episodes and with the MDP's sizes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
import xarray as xr

from qlucb_jax._checks import within
from qlucb_jax.stats import intervals
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.samples import Results, coordinate, curves, table

LINEAR_EXPONENT = 0.9  # above this, a run counts as not yet learning


def exponent(
    results: Results,
    variable: str = "regret",
    *,
    since: float | None = None,
    confidence: float = 0.95,
    pool: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """The p in mean regret ∝ k^p, fitted from episode `since`, by default a tenth of the last.

    `linear_share` is the share of runs whose own exponent over the second half exceeds 0.9, and
    `still_linear` says that most do. Where regret is 0 there is no exponent, and `note` says so.
    """
    array = _in_order(curves(results, variable))
    episodes = array["episode"].values
    window = array.isel(
        episode=slice(
            np.searchsorted(episodes, episodes[-1] / 10 if since is None else since), None
        )
    )
    if window.sizes["episode"] < 2:
        raise ValueError("an exponent needs two recorded episodes in its window: lower since=")
    logs = np.log(window["episode"].values)
    spacing = np.gradient(logs)  # so that the fit does not follow where episodes were recorded
    centred = logs - np.average(logs, weights=spacing)
    weights = spacing * centred / (spacing * centred**2).sum()

    means = window.values.mean((1, 3) if pool else 3, keepdims=True)[..., 0]
    has_regret = (means > 0).all(-1)
    means = np.where(has_regret[..., None], means, 1)
    influence = ((weights / means)[..., None, :] @ window.values)[..., 0, :]
    slope, linear = np.log(means) @ weights, _is_linear(array).mean((1, 2) if pool else 2)
    if pool:
        slope, has_regret = slope[:, 0], has_regret[:, 0]
    found = intervals.mean(
        influence if pool else influence[..., None], Method(confidence, seed), slope
    )
    columns = Estimate(*(np.where(has_regret, part, np.nan) for part in found)).columns("exponent")
    flags = {"linear_share": linear, "still_linear": linear > 0.5}
    return table(
        array,
        pool,
        columns | flags | {"note": np.where(has_regret, "", "regret is 0 in the window")},
    )


def scaling(
    results: Results,
    by: str | Sequence[str] | None = None,
    *,
    variable: str = "regret",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """The powers in mean final regret ∝ S^a A^b H^c, fitted together over the MDPs.

    `by` defaults to those of "S", "A" and "H" that vary. Intervals are from the scatter of MDPs
    around the fit (HC3), and need two more MDPs than there are terms. `still_linear` says that on
    some MDP most runs are, so that the fit describes the start of learning and not its rate.
    """
    array = _in_order(curves(results, variable))
    if by is None:
        by = [size for size in "SAH" if size in array.coords and np.ptp(array[size].values) > 0]
    by = [by] if isinstance(by, str) else list(by)
    design = np.column_stack(
        [np.ones(array.sizes["mdp"]), *(np.log(coordinate(array, size)[0]) for size in by)]
    )
    if not by or np.linalg.matrix_rank(design) <= len(by):
        raise ValueError(f"scaling needs MDPs whose {by or 'S, A or H'} vary, and not in step")
    means = array.isel(episode=-1).mean("seed").values
    if (means <= 0).any():
        raise ValueError("scaling takes logarithms: leave out the MDPs on which regret is 0")
    solver = np.linalg.pinv(design)
    powers, freedom = np.log(means) @ solver.T, len(design) - design.shape[1]
    kept = 1 - np.einsum("mk,km->m", design, solver)
    residuals = (np.log(means) - powers @ design.T) / np.maximum(kept, 1e-9)
    t = scipy.special.stdtrit(max(freedom, 1), 1 - Method(confidence).tail)
    margin = t * np.sqrt(residuals**2 @ solver.T**2)
    found = Estimate(powers, powers - margin, powers + margin).open_unless(
        freedom >= 2 and kept.min() > 1e-9
    )
    columns = {name: part[:, 1:].ravel() for name, part in found.columns("exponent").items()}
    columns["still_linear"] = np.repeat((_is_linear(array).mean(-1) > 0.5).any(-1), len(by))
    return pd.DataFrame(
        columns, pd.MultiIndex.from_product([array["agent"].values, by], names=["agent", "size"])
    )


def episodes_to_gap(results: Results, target: float, *, stay: bool = False) -> xr.DataArray:
    """For each run, the first recorded episode whose policy is within `target` of optimal.

    With `stay`, all later recorded ones must be too. A run that never gets there is infinite.
    Without the measure "episode_gap", the gap is the mean one since the previous recorded episode.
    """
    within("target", target)
    is_exact = "episode_gap" in (
        results.data_vars if isinstance(results, xr.Dataset) else [results.name]
    )
    array = _in_order(curves(results, "episode_gap" if is_exact else "regret"))
    episodes, gaps = array["episode"].values[:, None], array.values
    if not is_exact:
        gaps = np.diff(gaps, axis=2, prepend=0) / np.diff(episodes, axis=0, prepend=0)
    is_there = gaps <= target
    if stay:
        is_there = np.logical_and.accumulate(is_there[:, :, ::-1], 2)[:, :, ::-1]
    first = np.where(is_there.any(2), episodes[is_there.argmax(2), 0], np.inf)
    found = array.isel(episode=-1, drop=True).copy(data=first).rename("episodes_to_gap")
    return found.squeeze([dim for dim in found.dims if dim not in results.dims])


def _in_order(array: xr.DataArray) -> xr.DataArray:
    return array if array.indexes["episode"].is_monotonic_increasing else array.sortby("episode")


def _is_linear(array: xr.DataArray) -> Any:
    """Whether each run `[agent, mdp, seed]` grew almost linearly over its second half."""
    episodes = array["episode"].values
    if len(episodes) < 2:
        raise ValueError("telling whether runs are still linear needs two recorded episodes")
    middle = min(int(np.searchsorted(episodes, episodes[-1] / 2)), len(episodes) - 2)
    growth = (episodes[-1] / episodes[middle]) ** LINEAR_EXPONENT
    return array.values[:, :, -1] > growth * array.values[:, :, middle]
