"""The dimensions of results, and how to put back those that a selection dropped."""

from typing import Any

import xarray as xr
from numpy.typing import NDArray

from qlucb_jax._checks import one_of

Array = NDArray[Any]
Results = xr.Dataset | xr.DataArray
AXES = ("agent", "mdp", "episode", "seed")
RUN_AXES = ("agent", "mdp", "seed")


def restore_axes(array: xr.DataArray, axes: tuple[str, ...]) -> xr.DataArray:
    for axis in axes:
        if axis not in array.dims:
            array = array.expand_dims(
                axis if axis in array.coords else {axis: [axis if axis in AXES[:2] else 0]}
            )
    return array


def pick(results: Results, variable: str) -> xr.DataArray:
    """The named variable of a Dataset. A DataArray is its own variable."""
    if isinstance(results, xr.DataArray):
        return results
    if not isinstance(results, xr.Dataset):
        raise ValueError(f"results must be the Dataset that ql.run returns, got {results!r:.60}")
    one_of("variable (measure it, or pass variable=)", variable, list(results.data_vars))
    return results[variable]


def coordinate(array: xr.DataArray, name: str) -> Array:
    """A coordinate of the agents or the MDPs as `[agent, mdp]`."""
    one_of("coordinate (drop=True removes them)", name, [str(known) for known in array.coords])
    if not set(array[name].dims) <= set(AXES[:2]):
        raise ValueError(f"{name} describes neither the agents nor the MDPs: name one that does")
    sizes = {axis: array.sizes[axis] for axis in AXES[:2]}
    values: Array = array[name].variable.set_dims(sizes).values
    return values
