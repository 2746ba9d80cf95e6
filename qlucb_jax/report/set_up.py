"""The sections on the experiment itself: how far it is, and what was run."""

import pandas as pd
import xarray as xr

from qlucb_jax.report.blocks import Block, Remark, Section, Table
from qlucb_jax.stats import unfinished

_HIDDEN = ("order", "agent_id", "mdp_id")


def notice(results: xr.Dataset, shown: xr.Dataset | None) -> str:
    """What a reader must know first about an unfinished sweep."""
    finished = f"{results['finished'].values.sum():,} of {results['finished'].size:,} runs"
    if shown is None:
        return f"Unfinished sweep: {finished} are finished, and none has saved an episode yet."
    return (
        f"{unfinished.describe(results, shown)}. Every table and figure below is of those runs, up "
        f"to the last episode that all of them have reached. So far, {finished} are finished."
    )


def progress(results: xr.Dataset, shown: xr.Dataset | None) -> Section:
    caption = "The runs of each agent, and the episodes that the begun ones have saved."
    blocks: list[Block] = [Table(caption, unfinished.progress(results))]
    if waiting := [str(name) for name in results if shown is None or name not in shown]:
        blocks.append(Remark(f"Not shown until more is finished: {', '.join(waiting)}."))
    return Section("Progress", blocks)


def section(results: xr.Dataset) -> Section:
    facts = {f"{axis}s": f"{results.sizes[axis]:,}" for axis in ("agent", "mdp", "seed")}
    facts |= {
        name: str(value)
        for name, value in results.attrs.items()
        if name not in (*facts, "measure_code") and str(value) != "null"
    }
    rows = pd.DataFrame({"setting": list(facts), "value": list(facts.values())})
    blocks: list[Block] = [Table("The experiment.", rows)]
    captions = {
        ("agent",): "The agents.",
        ("mdp",): "The MDPs.",
        ("agent", "mdp"): "What depends on both the agent and the MDP.",
    }
    for dims, caption in captions.items():
        columns = {
            name: values.transpose(*dims).values.ravel()
            for name, values in results.coords.items()
            if set(values.dims) == set(dims) and name not in (*_HIDDEN, *dims)
        }
        if columns or len(dims) == 1:
            index = pd.MultiIndex.from_product([results[dim].values for dim in dims], names=dims)
            blocks.append(Table(caption, pd.DataFrame(columns, index)))
    return Section("Set-up", blocks)
