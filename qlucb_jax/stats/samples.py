"""Take from a Dataset, or any selection of one, the samples that a statistic needs."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax._checks import one_of

Results = xr.Dataset | xr.DataArray
AXES = ("agent", "mdp", "episode", "seed")


def curves(results: Results, variable: str = "regret") -> xr.DataArray:
    """The variable as (agent, mdp, episode, seed), with any axis that a selection dropped."""
    if isinstance(results, xr.Dataset):
        one_of("variable (measure it, or pass variable=)", variable, list(results.data_vars))
    elif not isinstance(results, xr.DataArray):
        raise ValueError(f"results must be the Dataset that ql.run returns, got {results!r:.60}")
    array = restore_axes(results[variable] if isinstance(results, xr.Dataset) else results, AXES)
    if extra := [dim for dim in array.dims if dim not in AXES]:
        raise ValueError(f"{array.name} has the extra dimensions {extra}: select or reduce them")
    if not array.size:
        raise ValueError(f"the selection is empty: its sizes are {dict(array.sizes)}")
    if array.dtype.kind == "f" and np.isnan(array.values.min()):
        raise ValueError(
            f"{array.name} holds NaN, as a partial sweep does: finish it, or select whole runs"
        )
    return array.astype(float, copy=False).transpose(*AXES)


def finals(results: Results, variable: str = "regret") -> xr.DataArray:
    """The variable as (agent, mdp, seed) at the last episode of the selection."""
    if "episode" in getattr(results, "dims", ()) and results.sizes["episode"]:
        results = results.isel(episode=[np.argmax(results["episode"].values)])
    return curves(results, variable).isel(episode=0)


def restore_axes(array: xr.DataArray, axes: tuple[str, ...]) -> xr.DataArray:
    for axis in axes:
        if axis not in array.dims:
            array = array.expand_dims(
                axis if axis in array.coords else {axis: [axis if axis in AXES[:2] else 0]}
            )
    return array


def coordinate(array: xr.DataArray, name: str) -> Any:
    """A coordinate of the agents or the MDPs as `[agent, mdp]`."""
    one_of(
        "coordinate (drop=True removes them)",
        name,
        [str(known) for known in array.coords],
    )
    sizes = {axis: array.sizes[axis] for axis in AXES[:2]}
    return array[name].variable.set_dims(sizes).values


def families(array: xr.DataArray) -> Any:
    """Each agent's class."""
    if "family" in array.coords:
        return coordinate(array, "family")[:, 0]
    return np.array([str(label).split("(")[0] for label in array["agent"].values])


def hyperparameters(array: xr.DataArray) -> list[str]:
    """The numeric coordinates of the agents."""
    return [
        str(name)
        for name, values in array.coords.items()
        if "agent" in values.dims and values.dtype.kind in "fi" and name not in ("agent", "order")
    ]


def clusters(array: xr.DataArray, pool: bool) -> Any:
    """The values as `[..., unit, run]`, where units are independent: seeds or, to pool, MDPs."""
    return array.transpose(..., "mdp", "seed").values if pool else array.values[..., None]


def table(array: xr.DataArray, pool: bool, columns: dict[str, Any]) -> pd.DataFrame:
    """One row for each agent and, unless they are pooled, each MDP."""
    index = array["agent"].to_index()
    shape = (len(index),) if pool else (len(index), array.sizes["mdp"])
    if not pool:
        index = pd.MultiIndex.from_product([index, array["mdp"].to_index()], names=AXES[:2])
    return pd.DataFrame({k: np.broadcast_to(v, shape).ravel() for k, v in columns.items()}, index)
