"""The part of an unfinished sweep that can be analysed, and how far the sweep is."""

from typing import overload

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax._checks import whole
from qlucb_jax.stats.axes import RUN_AXES, Array, Results, pick, restore_axes


@overload
def so_far(results: xr.Dataset, episode: int | None = None) -> xr.Dataset: ...
@overload
def so_far(results: xr.DataArray, episode: int | None = None) -> xr.DataArray: ...
def so_far(results: Results, episode: int | None = None) -> Results:
    """The part of an unfinished sweep that has no gaps, for use with any statistic.

    Every agent in it has the same MDPs and seeds. It ends at the last episode that all of those
    runs have reached, so that no run is left out for being slow. Variables that exist only at the
    end of a run are dropped unless all of the runs are finished.

    Args:
        results: What `ql.load(folder, partial=True)` returned. Finished results pass unchanged.
        episode: Use only the runs that have reached this episode. It shows more episodes of fewer
            runs, which is misleading if the slow runs differ from the fast ones.
    """
    if not is_unfinished(results):
        return results
    least = 1 if episode is None else whole("episode", episode)
    reached = episodes_reached(results)
    if not (reached >= least).any():
        goal = "a recorded episode" if episode is None else f"episode {least:,}"
        raise ValueError(f"no run of this sweep has reached {goal} yet: load it again later")
    block = _full_block(reached.values >= least)
    part = results.isel(block, missing_dims="ignore")
    if "episode" in part.dims:
        part = part.isel(episode=part["episode"].values <= reached.isel(block).min().item())
    if isinstance(part, xr.Dataset) and is_unfinished(part):
        part = part.drop_vars([name for name in part.data_vars if _is_final_only(results, name)])
    return part.drop_vars("finished")


def available(results: Results, variable: str) -> tuple[Results, str]:
    """What can be shown of `variable`, and a note that says so if the sweep is unfinished."""
    pick(results, variable)
    if not is_unfinished(results):
        return results, ""
    part = _finished_runs(results) if _is_final_only(results, variable) else so_far(results)
    return part, describe(results, part)


def describe(results: Results, part: Results) -> str:
    """Say how much of the unfinished `results` is in `part`."""
    runs = np.prod([part.sizes.get(axis, 1) for axis in RUN_AXES])
    note = f"Unfinished sweep: {runs:,} of {_finished(results).size:,} runs"
    if "episode" in part.coords:
        planned = results.attrs.get("episodes", results["episode"].max().item())
        note += f", to episode {part['episode'].max().item():,} of {planned:,}"
    for axis, name in (("agent", "agents"), ("mdp", "MDPs")):
        if missing := results.sizes.get(axis, 1) - part.sizes.get(axis, 1):
            note += f", without {missing:,} of {results.sizes[axis]:,} {name}"
    return note


def progress(results: Results) -> pd.DataFrame:
    """For each agent, the runs begun and finished, and the episodes that the begun ones reached."""
    reached = episodes_reached(results)
    begun = reached > 0
    others = RUN_AXES[1:]
    columns = {
        "runs": reached.count(others),
        "begun": begun.sum(others),
        "finished": _finished(results).sum(others),
        "slowest_episode": reached.where(begun, reached.max(others)).min(others),
        "fastest_episode": reached.max(others),
    }
    values = {name: column.values for name, column in columns.items()}
    return pd.DataFrame(values, reached["agent"].to_index())


def is_unfinished(results: Results) -> bool:
    return "finished" in results.coords and not results["finished"].values.all()


def refuse_gaps(results: Results, variable: str) -> None:
    """Refuse runs that lack `variable` at some episode, since a statistic would count the gaps."""
    if is_unfinished(results) and (
        _is_final_only(results, variable) or (episodes_reached(results) < _last(results)).any()
    ):
        raise ValueError(
            f"this partial sweep lacks {pick(results, variable).name} for some runs: "
            "finish it, or pass ql.stats.so_far(results)"
        )


def episodes_reached(results: Results) -> xr.DataArray:
    """For each run, the last episode up to which no record is missing, or 0."""
    finished = _finished(results)
    episodes = np.atleast_1d(results["episode"].values if "episode" in results.coords else 1)
    is_known = np.repeat(finished.values[..., None], len(episodes), -1)
    arrays = results.data_vars.values() if isinstance(results, xr.Dataset) else [results]
    axes = (*RUN_AXES, "episode")
    for array in arrays:
        # A missing truth value reads as False, so it tells nothing.
        if array.dtype.kind in "fi" and ("episode" in array.dims or "episode" not in results.dims):
            is_there = array.notnull() if array.dtype.kind == "f" else array != -1
            if extra := [dim for dim in array.dims if dim not in axes]:
                is_there = is_there.any(extra)
            is_known |= restore_axes(is_there, axes).transpose(*axes).values
    order = np.argsort(episodes)
    count = np.logical_and.accumulate(is_known[..., order], -1).sum(-1)
    return finished.copy(data=np.append(0, episodes[order])[count])


def _finished_runs(results: Results) -> Results:
    finished = _finished(results).values
    if not finished.any():
        raise ValueError("this is kept only at the end of a run, and no run has finished yet")
    return results.isel(_full_block(finished), missing_dims="ignore").drop_vars("finished")


def _finished(results: Results) -> xr.DataArray:
    return restore_axes(results["finished"], RUN_AXES).transpose(*RUN_AXES)


def _last(results: Results) -> int:
    return int(results["episode"].max()) if "episode" in results.coords else 1


def _is_final_only(results: Results, variable: object) -> bool:
    return "episode" in results.dims and "episode" not in pick(results, str(variable)).dims


def _full_block(has_run: Array) -> dict[str, Array]:
    """Agents, MDPs and seeds whose every combination is true in `[agent, mdp, seed]`.

    Seeds are given up first, and then the MDPs or the agents that have the fewest runs.
    """
    agents = np.flatnonzero(has_run.any((1, 2)))
    mdps = np.flatnonzero(has_run.any((0, 2)))
    while True:
        block = has_run[np.ix_(agents, mdps)]
        if (is_shared := block.all((0, 1))).any():
            return {"agent": agents, "mdp": mdps, "seed": np.flatnonzero(is_shared)}
        agent_shares = block.mean((1, 2))
        mdp_shares = block.mean((0, 2))
        if len(agents) == 1 or (len(mdps) > 1 and mdp_shares.min() <= agent_shares.min()):
            mdps = _without_least(mdps, mdp_shares)
        else:
            agents = _without_least(agents, agent_shares)


def _without_least(positions: Array, shares: Array) -> Array:
    kept: Array = positions[shares > shares.min()]
    return kept if len(kept) else positions[:-1]
