"""Choose each family's best setting on some seeds, and judge it on the others."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax.stats import statistic as statistics
from qlucb_jax.stats.axes import RUN_AXES, Array, Results, coordinate
from qlucb_jax.stats.intervals import Method
from qlucb_jax.stats.parameters import families, is_numeric, settings, swept
from qlucb_jax.stats.samples import as_cost, clusters, finals


class _Choice(NamedTuple):
    members: Array  # the family's positions among the agents
    winners: Array  # the best one's position, for each MDP


def best(
    results: Results,
    variable: str = "regret",
    *,
    statistic: str = "mean",
    pool: bool = False,
    confidence: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """A table of each family's best agent, its swept settings and its statistic.

    The agent is chosen on the first half of the seeds and reported on the second, so that its luck
    does not flatter it. `on_edge` says that a better value may lie outside the grid.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: What to judge by, at the last episode. Less is better, except of "reward".
        statistic: "mean", "median", "iqm", a quantile such as "q90", or a CVaR such as "cvar95".
        pool: Choose one setting by the runs on all MDPs together, instead of one for each MDP.
        confidence: The level of the intervals.
        seed: The seed of the bootstrap.
    """
    array = finals(results, variable)
    method = Method(confidence, seed)
    held_out = array.values[..., _held_out(array)]
    mdps = np.arange(array.sizes["mdp"])
    tables = {}
    for family, choice in _choose(array, statistic, pool).items():
        runs = held_out[choice.winners, mdps]
        rows = _settings_chosen(array, choice)
        if pool:
            # A setting that is a function of the MDP has no one value.
            is_shared = rows.nunique(dropna=False) == 1
            rows = rows.loc[:, is_shared].head(1).assign(on_edge=rows["on_edge"].any())
        rows["runs"] = runs.size if pool else runs.shape[-1]
        values = runs[None] if pool else runs[..., None]
        tables[family] = rows.assign(**statistics.columns(statistic, values, method))
    table = pd.concat(tables, names=["family"])
    first = ["agent", *(name for name in settings(array) if name in table), "on_edge"]
    table = table[list(dict.fromkeys([*first, *table.columns]))]
    table.attrs["variable"] = array.name
    return table.droplevel("mdp") if pool else table


def winners(
    results: xr.Dataset, pool: bool = False, *, variable: str = "regret", statistic: str = "mean"
) -> xr.Dataset:
    """The results of each family's best agent, on the seeds that had no part in choosing it.

    The choice is that of `best`. Each agent is named after its family, and the coordinate `winner`
    holds its original label. A coordinate that differs between the MDPs is on (agent, mdp).

    Args:
        results: What `ql.run` returned, or a selection of it.
        pool: Choose one setting by the runs on all MDPs together, instead of one for each MDP.
        variable: What to judge by, at the last episode. Less is better, except of "reward".
        statistic: "mean", "median", "iqm", a quantile such as "q90", or a CVaR such as "cvar95".
    """
    array = finals(results, variable)
    choices = _choose(array, statistic, pool)
    if isinstance(results, xr.DataArray):
        results = results.to_dataset(name=results.name or variable)
    results = results.expand_dims([axis for axis in RUN_AXES if axis not in results.dims])
    if results.sizes["agent"] > array.sizes["agent"]:  # some agents lack the variable
        results = results.sel(agent=array["agent"].values)
    positions = np.array([choice.winners for choice in choices.values()])
    found = results.isel(
        agent=xr.Variable(("contender", "mdp"), positions),
        mdp=xr.Variable("mdp", np.arange(array.sizes["mdp"])),
        seed=_held_out(array),
    )
    found = found.drop_vars("winner", errors="ignore").rename(agent="winner")
    found = found.rename(contender="agent").transpose(*RUN_AXES, ...)
    shared = {
        name: values.variable.isel(mdp=0)
        for name, values in found.coords.items()
        if values.dims == ("agent", "mdp")
        and values.variable.broadcast_equals(values.variable[:, 0])
    }
    names = np.array(list(choices))
    found = found.assign_coords(shared).assign_coords(
        agent=names, family=("agent", names), order=("agent", np.arange(len(names)))
    )
    found.attrs = {key: text for key, text in found.attrs.items() if key not in ("agents", "seeds")}
    return found


def _held_out(array: xr.DataArray) -> slice:
    if array.sizes["seed"] < 2:
        raise ValueError("tuning chooses on some seeds and reports on others: run at least two")
    return slice(array.sizes["seed"] // 2, None)


def _choose(array: xr.DataArray, statistic: str, pool: bool) -> dict[str, _Choice]:
    choosing = array.isel(seed=slice(_held_out(array).start))
    scores = statistics.estimate(statistic, clusters(choosing, pool), Method()).value
    costs = np.broadcast_to(as_cost(scores, array.name).reshape(len(array), -1), array.shape[:2])
    return {
        family: _Choice(members, members[costs[members].argmin(0)])
        for family, members in families(array).items()
    }


def _settings_chosen(array: xr.DataArray, choice: _Choice) -> pd.DataFrame:
    """For each MDP, the winner, its swept settings, and whether one is at an end of its grid."""
    mdps = np.arange(array.sizes["mdp"])
    columns = {"agent": array["agent"].values[choice.winners]}
    on_edge = np.zeros(len(mdps), bool)
    for name in swept(array, choice.members):
        grid = coordinate(array, name)
        columns[name] = grid[choice.winners, mdps]
        if is_numeric(grid):
            low = np.fmin.reduce(grid[choice.members])
            high = np.fmax.reduce(grid[choice.members])
            on_edge |= (low < high) & ((columns[name] == low) | (columns[name] == high))
    return pd.DataFrame(columns | {"on_edge": on_edge}, array["mdp"].to_index())
