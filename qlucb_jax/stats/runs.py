"""The runs themselves, as a table."""

from collections.abc import Sequence

import pandas as pd
import xarray as xr

from qlucb_jax.stats.axes import RUN_AXES, Results, pick
from qlucb_jax.stats.parameters import swept_in_a_family
from qlucb_jax.stats.samples import raw_finals, run_variables


def final_values(results: Results, variable: str | Sequence[str] | None = None) -> pd.DataFrame:
    """A tidy table with one row for each agent, MDP and seed, for `to_csv` or another library.

    The columns are the agent's family and swept settings, the episode, and each variable's value.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: One name or several. By default, all that hold one number for each run.
    """
    if variable is None:
        variable = run_variables(results) if isinstance(results, xr.Dataset) else "value"
    names = [variable] if isinstance(variable, str) else list(variable)
    if not names:
        raise ValueError("there is no variable with one number for each run: measure or name one")
    arrays = [raw_finals(results, name) for name in names]
    first = arrays[0]
    columns = {
        name: first[name].variable.set_dims(dict(first.sizes)).values.ravel()
        for name in ("family", *swept_in_a_family(first))
        if name in first.coords
    }
    index = pd.MultiIndex.from_product([first[axis].values for axis in RUN_AXES], names=RUN_AXES)
    frame = pd.DataFrame(columns, index)
    if "episode" in results.coords:
        frame["episode"] = results["episode"].values.max()
    for name, array in zip(names, arrays, strict=True):
        frame[array.name or name] = array.values.astype(pick(results, name).dtype).ravel()
    return frame
