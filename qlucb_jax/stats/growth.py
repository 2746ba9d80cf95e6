"""How regret grows with the episodes and with the MDP's properties."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.special
import xarray as xr

from qlucb_jax._checks import within
from qlucb_jax.stats import intervals
from qlucb_jax.stats.axes import Array, Results
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.parameters import mdp_property
from qlucb_jax.stats.samples import curves, table

LINEAR_EXPONENT = 0.9  # above this, a run counts as not yet learning


def exponent(
    results: Results,
    variable: str = "regret",
    *,
    since: float | None = None,
    confidence: float = 0.95,
    pool: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """The p in mean regret ∝ k^p, fitted from episode `since`, by default a tenth of the last.

    `linear_share` is the share of runs whose own exponent over the second half exceeds 0.9, and
    `still_linear` says that most do. Where regret is 0 there is no exponent, and `note` says so.

    Args:
        results: What `ql.run` returned, or a selection of it.
        variable: The measured variable to use.
        since: The first episode of the fit.
        confidence: The level of the intervals.
        pool: Treat the runs on all MDPs together. The intervals then resample whole MDPs.
        seed: The seed of the bootstrap.
    """
    array = _in_order(curves(results, variable))
    episodes = array["episode"].values
    window = array.isel(
        episode=slice(
            np.searchsorted(episodes, episodes[-1] / 10 if since is None else since), None
        )
    )
    if window.sizes["episode"] < 2:
        raise ValueError("an exponent needs two recorded episodes in its window: lower since=")
    logs = np.log(window["episode"].values)
    spacing = np.gradient(logs)  # so that the fit does not follow where episodes were recorded
    centred = logs - np.average(logs, weights=spacing)
    weights = spacing * centred / (spacing * centred**2).sum()

    means = window.values.mean((1, 3) if pool else 3, keepdims=True)[..., 0]
    has_regret = (means > 0).all(-1)
    means = np.where(has_regret[..., None], means, 1)
    influence = ((weights / means)[..., None, :] @ window.values)[..., 0, :]
    slope = np.log(means) @ weights
    linear = _is_linear(array).mean((1, 2) if pool else 2)
    if pool:
        slope = slope[:, 0]
        has_regret = has_regret[:, 0]
    found = intervals.mean(
        influence if pool else influence[..., None], Method(confidence, seed), slope
    )
    columns = Estimate(*(np.where(has_regret, part, np.nan) for part in found)).columns("exponent")
    flags = {"linear_share": linear, "still_linear": linear > 0.5}
    return table(
        array,
        pool,
        columns | flags | {"note": np.where(has_regret, "", "regret is 0 in the window")},
    )


def scaling(
    results: Results,
    by: str | Sequence[str] | None = None,
    *,
    variable: str = "regret",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """The powers in a law such as mean final regret ∝ S^a H^b, fitted together over the MDPs.

    Intervals are from the scatter of MDPs around the fit (HC3), and need two more MDPs than there
    are terms. `still_linear` says that on some MDP most runs are, so that the fit describes the
    start of learning and not its rate.

    Args:
        results: What `ql.run` returned, or a selection of it.
        by: Numeric coordinates of the MDPs, such as "S", "slip" or "min_gap". They must be positive
            and finite. By default, those of "S", "A" and "H" that vary.
        variable: The measured variable to use.
        confidence: The level of the intervals.
    """
    array = _in_order(curves(results, variable))
    if by is None:
        by = [size for size in "SAH" if size in array.coords and np.ptp(array[size].values) > 0]
    by = [by] if isinstance(by, str) else list(by)
    properties = {name: mdp_property(array, name) for name in by}
    found = power_law(properties, array.isel(episode=-1).mean("seed").values, Method(confidence))
    columns = {name: part[:, 1:].ravel() for name, part in found.columns("exponent").items()}
    columns["still_linear"] = np.repeat((_is_linear(array).mean(-1) > 0.5).any(-1), len(properties))
    rows = [array["agent"].values, list(properties)]
    return pd.DataFrame(columns, pd.MultiIndex.from_product(rows, names=["agent", "size"]))


def power_law(properties: dict[str, Array], means: Array, method: Method) -> Estimate:
    """Fit `means[agent, mdp]`. Each agent gets the logarithm of its factor, and then its powers."""
    for name, values in properties.items():
        if (values <= 0).any():
            raise ValueError(
                f"scaling takes logarithms, and {name} is 0 or less for some MDPs: select the "
                f"others with results.isel(mdp=results[{name!r}].values > 0)"
            )
    design = np.column_stack([np.ones(means.shape[1]), *map(np.log, properties.values())])
    if not properties or np.linalg.matrix_rank(design) <= len(properties):
        raise ValueError(
            f"scaling needs MDPs whose {list(properties) or 'S, A or H'} vary, and not in step"
        )
    if not ((means > 0) & np.isfinite(means)).all():
        raise ValueError(
            "scaling takes logarithms: leave out the MDPs on which the mean is 0, less or infinite"
        )
    solver = np.linalg.pinv(design)
    powers = np.log(means) @ solver.T
    freedom = len(design) - design.shape[1]
    kept = 1 - np.einsum("mk,km->m", design, solver)
    residuals = (np.log(means) - powers @ design.T) / np.maximum(kept, 1e-9)
    t = scipy.special.stdtrit(max(freedom, 1), 1 - method.tail)
    margin = t * np.sqrt(residuals**2 @ solver.T**2)
    found = Estimate(powers, powers - margin, powers + margin)
    return found.open_unless(freedom >= 2 and kept.min() > 1e-9)


def episodes_to_gap(
    results: Results, target: float | Sequence[float], *, stay: bool = False
) -> xr.DataArray:
    """For each run, the first recorded episode whose policy is within `target` of optimal.

    A run that never gets there is infinite. Without the measure "episode_gap", the gap is the mean
    one since the previous recorded episode.

    Args:
        results: What `ql.run` returned, or a selection of it.
        target: A gap in the MDP's reward units. A list of gaps adds the dimension `target`.
        stay: Require all later recorded episodes to be within the target too.
    """
    within("target", target)
    targets = np.atleast_1d(target)
    if not targets.size or np.unique(targets).shape != targets.shape:
        raise ValueError(f"target must be one gap or a list of different ones, got {target!r}")
    is_exact = "episode_gap" in (
        results.data_vars if isinstance(results, xr.Dataset) else [results.name]
    )
    array = _in_order(curves(results, "episode_gap" if is_exact else "regret"))
    episodes = array["episode"].values
    gaps = array.transpose(..., "episode").values
    if not is_exact:
        gaps = np.diff(gaps, prepend=0) / np.diff(episodes, prepend=0)
    if stay:  # the worst gap from each episode on
        gaps = np.maximum.accumulate(gaps[..., ::-1], -1)[..., ::-1]
    arrivals = []
    for level in targets:
        is_there = gaps <= level
        arrivals.append(np.where(is_there.any(-1), episodes[is_there.argmax(-1)], np.inf))
    template = array.isel(episode=-1, drop=True).expand_dims(target=targets, axis=-1)
    found = template.copy(data=np.stack(arrivals, -1)).rename("episodes_to_gap")
    kept = [*results.dims, "target"] if np.ndim(target) else list(results.dims)
    return found.squeeze([dim for dim in found.dims if dim not in kept])


def _in_order(array: xr.DataArray) -> xr.DataArray:
    return array if array.indexes["episode"].is_monotonic_increasing else array.sortby("episode")


def _is_linear(array: xr.DataArray) -> Array:
    """Whether each run `[agent, mdp, seed]` grew almost linearly over its second half."""
    episodes = array["episode"].values
    if len(episodes) < 2:
        raise ValueError("telling whether runs are still linear needs two recorded episodes")
    middle = min(int(np.searchsorted(episodes, episodes[-1] / 2)), len(episodes) - 2)
    growth = (episodes[-1] / episodes[middle]) ** LINEAR_EXPONENT
    return np.asarray(array.values[:, :, -1] > growth * array.values[:, :, middle])
