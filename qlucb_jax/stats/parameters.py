"""What the coordinates of results say about the agents' settings and the MDPs' properties."""

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax.instances import Hardness
from qlucb_jax.stats.axes import Array, coordinate

BONUS_CONSTANTS = ("c1", "bonus_scale")
HARDNESS = Hardness._fields
_NOT_SETTINGS = ("agent", "agent_id", "family", "gap_bound", "guarantee", "order", "winner")


def families(array: xr.DataArray) -> dict[str, Array]:
    """The positions of the agents of each class."""
    if "family" in array.coords:
        names = coordinate(array, "family")[:, 0]
    else:
        names = np.array([str(label).split("(")[0] for label in array["agent"].values])
    return {name: np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())}


def settings(array: xr.DataArray) -> list[str]:
    """The agents' hyperparameters, whether numbers or text."""
    return [
        str(name)
        for name, values in array.coords.items()
        if set(values.dims) in ({"agent"}, {"agent", "mdp"}) and name not in _NOT_SETTINGS
    ]


def swept(array: xr.DataArray, members: Array) -> list[str]:
    """The settings in which the agents at the positions `members` differ."""
    return [name for name in settings(array) if _differ(coordinate(array, name)[members])]


def swept_in_a_family(array: xr.DataArray) -> list[str]:
    names = (name for members in families(array).values() for name in swept(array, members))
    return list(dict.fromkeys(names))


def is_numeric(values: Array) -> bool:
    return values.dtype.kind in "fiu"


def is_set(values: Array) -> Array:
    """Where a coordinate has a value. What lacks it holds NaN, or empty text."""
    found: Array = ~np.isnan(values) if is_numeric(values) else values != ""
    return found


def mdp_property(array: xr.DataArray, name: str) -> Array:
    """The finite number that the coordinate `name` gives each MDP."""
    if name in HARDNESS and name not in array.coords:
        raise ValueError(f'these results lack {name}: add "hardness" to measure= in ql.run')
    values: Array = coordinate(array, name)[0]
    if "agent" in array[name].dims:
        raise ValueError(
            f"{name} depends on the agent: select one agent, or use ql.plot.sensitivity"
        )
    if not is_numeric(values):
        raise ValueError(f"{name} is not a number: scaling needs a numeric coordinate of the MDPs")
    if count := np.count_nonzero(~np.isfinite(values)):
        raise ValueError(
            f"{name} is NaN or infinite for {count:,} of {len(values):,} MDPs: select the others "
            f"with results.isel(mdp=np.isfinite(results[{name!r}].values))"
        )
    return values


def _differ(grid: Array) -> bool:
    """Whether the rows of `[agent, mdp]` are not all alike. NaN equals NaN."""
    return bool(((grid != grid[0]) & ~(pd.isna(grid) & pd.isna(grid[0]))).any())
