"""Take from a Dataset, or any selection of one, the samples that a statistic needs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from qlucb_jax.stats.axes import AXES, Array, Results, pick, restore_axes
from qlucb_jax.stats.unfinished import refuse_gaps


def curves(results: Results, variable: str = "regret") -> xr.DataArray:
    """The variable as (agent, mdp, episode, seed), without the agents that do not have it."""
    return _without_nan(_on_all_axes(results, variable))


def finals(results: Results, variable: str = "regret") -> xr.DataArray:
    """`curves` at the last episode of the selection, as (agent, mdp, seed)."""
    return _without_nan(raw_finals(results, variable))


def raw_finals(results: Results, variable: str) -> xr.DataArray:
    """`finals` for every agent and run, with NaN where a run has no such value."""
    if "episode" in getattr(results, "dims", ()) and results.sizes["episode"]:
        results = results.isel(episode=[np.argmax(results["episode"].values)])
    return _on_all_axes(results, variable).isel(episode=0)


def run_variables(results: xr.Dataset) -> list[str]:
    """The variables that hold one number for each run, at each episode or only at the end."""
    return [str(name) for name, array in results.items() if set(array.dims) <= set(AXES)]


def clusters(array: xr.DataArray, pool: bool) -> Array:
    """The values as `[..., unit, run]`, where units are independent: seeds or, to pool, MDPs."""
    return array.transpose(..., "mdp", "seed").values if pool else array.values[..., None]


def table(array: xr.DataArray, pool: bool, columns: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """One row for each agent and, unless they are pooled, each MDP."""
    index = array["agent"].to_index()
    shape = (len(index),) if pool else (len(index), array.sizes["mdp"])
    if not pool:
        index = pd.MultiIndex.from_product([index, array["mdp"].to_index()], names=AXES[:2])
    flat = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    frame = pd.DataFrame(flat, index)
    frame.attrs["variable"] = array.name  # it tells `to_latex` whether more is better
    return frame


def more_is_better(variable: object) -> bool:
    return variable == "reward"


def as_cost(values: Array, variable: object) -> Array:
    return -values if more_is_better(variable) else values


def _on_all_axes(results: Results, variable: str) -> xr.DataArray:
    array = restore_axes(pick(results, variable), AXES)
    if extra := [dim for dim in array.dims if dim not in AXES]:
        raise ValueError(f"{array.name} has the extra dimensions {extra}: select or reduce them")
    if not array.size:
        raise ValueError(f"the selection is empty: its sizes are {dict(array.sizes)}")
    refuse_gaps(results, variable)
    return array.astype(float, copy=False).transpose(*AXES)


def _without_nan(array: xr.DataArray) -> xr.DataArray:
    if not np.isnan(array.values.min()):
        return array
    is_nan = np.isnan(array.values).reshape(len(array), -1)
    has_it = ~is_nan.all(1)
    if not has_it.any():
        raise ValueError(f"{array.name} is NaN for all of these runs: select agents that have it")
    if is_nan[has_it].any():
        raise ValueError(
            f"{array.name} holds NaN for some runs: select the others, or for a partial sweep "
            "pass ql.stats.so_far(results)"
        )
    return array.isel(agent=has_it)
