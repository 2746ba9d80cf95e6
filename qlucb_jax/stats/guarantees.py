"""Results beside the theory: bounds where they apply, and the proof monitor's tables."""

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax import theory
from qlucb_jax.stats.samples import Results, coordinate, finals, restore_axes, table

CHAIN = {
    "chain_regret": "Regret",
    "chain_optimism": "Optimism",
    "chain_corollary11": "Corollary 11",
    "chain_lemma12": "Lemma 12",
    "chain_eq7": "Recursion (7)",
    "chain_final": "Theorem 2",
}


def bound(results: Results) -> xr.DataArray:
    """The regret bound (agent, mdp, episode) that covers each agent, and NaN where none does."""
    axes = ("agent", "mdp", "episode")
    coords = results.drop_vars(
        [name for name, values in results.coords.items() if set(values.dims) - set(axes)]
    ).coords
    frame = xr.DataArray(coords=coords, dims=[axis for axis in axes if axis in results.dims])
    frame = restore_axes(frame, axes).transpose(*axes)
    if not frame.size:
        raise ValueError(f"the selection is empty: its sizes are {dict(frame.sizes)}")
    bounds, episodes = np.full(frame.shape, np.nan), frame["episode"].values
    guarantee = coordinate(frame, "guarantee")
    for agent, mdp in np.argwhere(guarantee != ""):
        run = {name: value.item() for name, value in frame[agent, mdp, 0].coords.items()}
        sizes = theory.Sizes(run["S"], run["A"], run["H"], run["reward_scale"])
        if guarantee[agent, mdp] == "doubling_bound":
            expected = run["expected"] == "True"
            bounds[agent, mdp] = theory.doubling_bound(
                sizes, episodes, run["delta"], c1=run["c1"], expected=expected
            )
        else:
            planned = int(run["planned_episodes"])
            bounds[agent, mdp, episodes <= planned] = theory.regret_bound(
                sizes,
                episodes[episodes <= planned],
                run["delta"],
                c1=run["c1"],
                planned_episodes=planned,
            )
    return frame.copy(data=bounds).rename("bound")


def proof_steps(results: xr.Dataset) -> pd.DataFrame:
    """The median `bound` after each step of the proof, and the `factor` that the step loses.

    The last step is NaN for an agent that Theorem 2 does not cover. Under Doubling, every
    step, the regret too, is that of the current phase alone.
    """
    bounds = proof_bounds(results)
    factors = bounds / bounds.where(bounds > 0).shift(axis=1)
    # Without `future_stack`, pandas 2 drops the rows that hold NaN.
    columns = {"bound": bounds, "factor": factors}
    return pd.DataFrame({name: wide.stack(future_stack=True) for name, wide in columns.items()})


def proof_bounds(results: xr.Dataset) -> pd.DataFrame:
    """The bounds of `proof_steps`, with a column for each step."""
    _require_proof(results)
    arrays = [finals(results, name) for name in CHAIN]
    medians = {
        step: np.median(array, -1) for step, array in zip(CHAIN.values(), arrays, strict=True)
    }
    is_covered = np.isfinite(bound(arrays[0]).values[..., 0])
    medians["Theorem 2"] = np.where(is_covered, medians["Theorem 2"], np.nan)
    return table(arrays[0], False, medians).rename_axis(columns="step")


def proof_checks(results: xr.Dataset) -> pd.DataFrame:
    """The share of runs in which each event held, and the worst slack and error of any run."""
    _require_proof(results)
    columns = {
        name: finals(results, name).mean("seed") for name in ("e1_holds", "e2_holds", "optimistic")
    }
    for name in map(str, results.data_vars):
        if name.endswith("_slack"):
            columns[name] = finals(results, name).min("seed")
        elif name.endswith("_error") or name == "critical_c1":
            columns[name] = finals(results, name).max("seed")
    return table(finals(results, "e1_holds"), False, columns)


def _require_proof(results: xr.Dataset) -> None:
    if "chain_final" not in getattr(results, "data_vars", ()):
        raise ValueError('these results lack the proof monitor: run with measure="proof"')
