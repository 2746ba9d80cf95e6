"""Results beside the theory: bounds where they apply, and the proof monitor's tables."""

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax import theory
from qlucb_jax.stats.axes import Results, coordinate, restore_axes
from qlucb_jax.stats.samples import finals, raw_finals, table
from qlucb_jax.theory.bounds import covers

CHAIN = {
    "chain_regret": "Regret",
    "chain_optimism": "Optimism",
    "chain_corollary11": "Corollary 11",
    "chain_lemma12": "Lemma 12",
    "chain_eq7": "Recursion (7)",
    "chain_final": "Theorem 2",
}
_NEEDED = ("guarantee", "family")
_OF_THE_AGENT = ("c1", "delta", "expected", "planned_episodes", "step_size")
_READ = (*_NEEDED, *_OF_THE_AGENT, "S", "A", "H", "reward_scale")


def bound(results: Results) -> xr.DataArray:
    """The regret bound (agent, mdp, episode) that covers each agent.

    Where none does, the value is NaN and the coordinate `note` says why.

    Args:
        results: What `ql.run` returned, or a selection of it.
    """
    axes = ("agent", "mdp", "episode")
    coords = results.drop_vars(
        [name for name, values in results.coords.items() if set(values.dims) - set(axes)]
    ).coords
    frame = xr.DataArray(coords=coords, dims=[axis for axis in axes if axis in results.dims])
    frame = restore_axes(frame, axes).transpose(*axes)
    if not frame.size:
        raise ValueError(f"the selection is empty: its sizes are {dict(frame.sizes)}")
    episodes = frame["episode"].values
    bounds = np.full(frame.shape, np.nan)
    notes = np.full(frame.shape[:2], "", object)
    columns = {
        name: coordinate(frame, name) for name in _READ if name in frame.coords or name in _NEEDED
    }
    for pair in np.ndindex(notes.shape):
        run = {name: column.item(pair) for name, column in columns.items()}
        if not run["guarantee"]:
            notes[pair] = _why_uncovered(run["family"], run.get("c1"), run.get("step_size"))
            continue
        sizes = theory.Sizes(run["S"], run["A"], run["H"], run["reward_scale"])
        if run["guarantee"] == "doubling_bound":
            bounds[pair] = theory.doubling_bound(
                sizes, episodes, run["delta"], c1=run["c1"], expected=run["expected"] == "True"
            )
            continue
        planned = int(run["planned_episodes"])
        is_planned = episodes <= planned
        bounds[pair][is_planned] = theory.regret_bound(
            sizes, episodes[is_planned], run["delta"], c1=run["c1"], planned_episodes=planned
        )
        if not is_planned.all():
            notes[pair] = f"the bound ends at planned_episodes = {planned:,}"
    return frame.copy(data=bounds).rename("bound").assign_coords(note=(axes[:2], notes.astype(str)))


def bound_summary(results: Results) -> pd.DataFrame:
    """A table of the regret `bound` at the last episode, with a `note` on why any is missing.

    Args:
        results: What `ql.run` returned, or a selection of it.
    """
    bounds = bound(results).sortby("episode").isel(episode=-1)
    return table(bounds, False, {"bound": bounds.values, "note": bounds["note"].values})


def proof_steps(results: xr.Dataset) -> pd.DataFrame:
    """The median `bound` after each step of the proof, and the `factor` that the step loses.

    If Theorem 2 does not cover an agent, the last step is NaN and `note` says why. Under Doubling,
    every step, the regret too, is that of the current phase alone.

    Args:
        results: Results that were run with the measure "proof".
    """
    bounds = proof_bounds(results)
    notes = pd.DataFrame("", bounds.index, bounds.columns)
    notes["Theorem 2"] = bound_summary(finals(results, "chain_final"))["note"].to_numpy()
    factors = bounds / bounds.where(bounds > 0).shift(axis=1)
    # Without `future_stack`, pandas 2 drops the rows that hold NaN.
    columns = {"bound": bounds, "factor": factors, "note": notes}
    return pd.DataFrame({name: wide.stack(future_stack=True) for name, wide in columns.items()})


def proof_bounds(results: Results) -> pd.DataFrame:
    """The bounds of `proof_steps`, with a column for each step."""
    require_proof(results)
    arrays = [finals(results, name) for name in CHAIN]
    medians = {
        step: np.median(array, -1) for step, array in zip(CHAIN.values(), arrays, strict=True)
    }
    is_covered = np.isfinite(bound(arrays[0]).values[..., 0])
    medians["Theorem 2"] = np.where(is_covered, medians["Theorem 2"], np.nan)
    return table(arrays[0], False, medians).rename_axis(columns="step")


def proof_checks(results: xr.Dataset) -> pd.DataFrame:
    """The share of runs in which each event held, and the worst slack and error of any run.

    A check that does not apply to a run is passed over, and is NaN if it applies to none.

    Args:
        results: Results that were run with the measure "proof".
    """
    require_proof(results)
    columns = {
        name: finals(results, name).values.mean(-1)
        for name in ("e1_holds", "e2_holds", "optimistic")
    }
    for name in map(str, results.data_vars):
        if name.endswith("_slack"):
            columns[name] = np.fmin.reduce(raw_finals(results, name).values, -1)
        elif name.endswith("_error") or name == "critical_c1":
            columns[name] = np.fmax.reduce(raw_finals(results, name).values, -1)
    return table(finals(results, "e1_holds"), False, columns)


def _why_uncovered(family: str, c1: float | None, step_size: str | None) -> str:
    if family not in ("UCBHoeffding", "Doubling(UCBHoeffding)") or c1 is None:
        return "the theorem covers only UCBHoeffding, alone or under Doubling"
    if not covers(c1):
        return "c1 is below the 1/√2 that the theorem needs"
    if step_size:
        return "the theorem covers only the default step size"
    return "the theorem does not cover random rewards"


def require_proof(results: Results) -> None:
    if "chain_final" not in getattr(results, "data_vars", ()):
        raise ValueError('these results lack the proof monitor: run with measure="proof"')
