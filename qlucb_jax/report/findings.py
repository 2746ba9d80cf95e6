"""The sections on a report's main variable, from the result to its details."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax import plot, stats
from qlucb_jax.plot.canvas import MOST_PANELS, Drawn
from qlucb_jax.plot.tuning import sharing_an_axis
from qlucb_jax.report.blocks import Block, Remark, Section, attempt
from qlucb_jax.report.subject import Subject, in_groups
from qlucb_jax.stats.cells import number_text
from qlucb_jax.stats.parameters import families, is_numeric, is_set, swept
from qlucb_jax.stats.samples import finals, more_is_better

UNCERTAINTY = (
    "Brackets hold 95% intervals, and ∞ is a side that the runs are too few to bound. "
    "Where they are too few for any interval, a mean has ± its standard error (s.e.)."
)
_NOT_PROPERTIES = ("mdp", "mdp_id", "mdp_seed", "reward_scale", "v_star")


def sections(subject: Subject, variable: str) -> list[Section]:
    return [
        Section("Result", _result(subject, variable)),
        Section("Every agent", _every_agent(subject, variable)),
        Section("Tuning", _tuning(subject, variable)),
        Section("Distribution", _distribution(subject, variable)),
        Section("Growth in the episodes", _growth(subject, variable)),
        Section("Comparison", _comparison(subject, variable)),
        Section("Across the MDPs", _across_mdps(subject, variable)),
    ]


def figures(
    subject: Subject, caption: str, draw: Callable[..., Drawn], **options: object
) -> list[Block]:
    return [
        attempt(subject.caption(caption), draw, group, **options) for group in subject.featured()
    ]


def summary(subject: Subject, variable: str, statistics: list[str], remark: str = "") -> Block:
    results = subject.results
    when = f" at episode {results['episode'].max().item():,}" * (
        "episode" in results[variable].dims
    )
    where = f", over all {results.sizes['mdp']:,} MDPs" * subject.pool
    caption = f"The {variable}{when}{where}. {remark}"
    return attempt(
        caption, stats.summary, results, variable, statistics=statistics, pool=subject.pool
    )


def _result(subject: Subject, variable: str) -> list[Block]:
    if subject.winners is None:
        table = summary(subject, variable, ["mean", "median"], UNCERTAINTY)
    else:
        table = _best(subject, variable, UNCERTAINTY)
    curves = figures(subject, f"The {variable} at each episode.", plot.regret, variable=variable)
    return [*_verdict(subject, variable), table, *curves]


def _verdict(subject: Subject, variable: str) -> list[Block]:
    """One sentence on the agent with the best mean. The tables say how sure that is."""
    shown = subject.results if subject.winners is None else subject.winners
    array = finals(shown, variable)
    means = array.values.mean((1, 2))
    where = f"over {array.sizes['mdp']:,} MDPs"
    if array.sizes["mdp"] == 1:
        where = f"on {array['mdp'].item()}"
    lead = f"After {array['episode'].item():,} episodes {where},"
    if len(means) == 1:
        name = array["agent"].item()
        return [Remark(f"{lead} the mean {variable} of {name} is {number_text(means[0])}.")]
    if not subject.is_ranked:
        return []
    is_high = more_is_better(variable)
    extreme = means.max() if is_high else means.min()
    leaders = array["agent"].values[means == extreme]
    who = f"{leaders[0]} has" if len(leaders) == 1 else f"{len(leaders)} agents share"
    rivals = "agents" if subject.winners is None else "tuned families"
    return [
        Remark(
            f"{lead} {who} the {'highest' if is_high else 'lowest'} mean {variable} of the "
            f"{len(means)} {rivals}: {number_text(extreme)}."
        )
    ]


def _best(subject: Subject, variable: str, remark: str = "") -> Block:
    caption = (
        f"Each family's winner by mean {variable}, chosen on half of the seeds and reported on the "
        f"others. If it is on the edge of its grid, a better value may lie outside. {remark}"
    )
    return attempt(caption, _best_with_result_first, subject.results, variable, subject.pool)


def _best_with_result_first(results: xr.Dataset, variable: str, pool: bool) -> pd.DataFrame:
    """`stats.best` in an order whose beginning is enough in a narrow window."""
    table = stats.best(results, variable, pool=pool).reset_index()
    first = [name for name in ("agent", "mdp", "mean", "on_edge", "runs") if name in table]
    return table[list(dict.fromkeys([*first, *table.columns]))]


def _every_agent(subject: Subject, variable: str) -> list[Block]:
    if subject.winners is None:
        return []
    blocks = [summary(subject, variable, ["mean", "median"])]
    for family, members in families(finals(subject.results, variable)).items():
        for group in in_groups(subject.results.isel(agent=members)) * (len(members) > 1):
            blocks.append(attempt(f"The settings of {family}.", plot.regret, group, variable))
    return blocks


def _tuning(subject: Subject, variable: str) -> list[Block]:
    blocks = [_best(subject, variable)] if subject.can_tune and subject.winners is None else []
    array = finals(subject.results, variable)
    for names in sharing_an_axis(array):
        varied = [m for m in families(array).values() if set(names) & set(swept(array, m))]
        part = array.isel(agent=np.concatenate(varied))
        caption = f"Sensitivity to {' and '.join(names)}."
        blocks.append(attempt(caption, plot.sensitivity, part, names))
    return blocks


def _distribution(subject: Subject, variable: str) -> list[Block]:
    blocks = []
    for group in subject.featured():
        is_crowded = group.sizes["agent"] * group.sizes["mdp"] > 2 * MOST_PANELS
        caption = subject.caption("The shape of each agent's distribution, and its outliers.")
        pool = subject.pool or is_crowded
        blocks.append(attempt(caption, plot.distribution, group, variable, pool=pool))
    caption = "The upper tails on one axis, each divided by its own median if that is positive."
    remark = "iqm is the mean of the middle half of the runs, and cvar95 that of the highest 5%."
    return [
        *blocks,
        *figures(subject, caption, _relative_tails, variable=variable),
        summary(subject, variable, ["iqm", "q5", "q95", "cvar95"], remark),
    ]


def _relative_tails(results: xr.Dataset, variable: str) -> Drawn:
    array = finals(results, variable)
    medians = array.median("seed")
    return plot.tail(
        (array / medians).rename(f"{variable} / median") if medians.min() > 0 else array
    )


def _growth(subject: Subject, variable: str) -> list[Block]:
    if not subject.is_regret:
        return []
    has_bounds = variable == "regret" and not subject.pool and "guarantee" in subject.results.coords
    caption = "The curves on logarithmic axes."
    blocks = figures(subject, caption, plot.regret, variable=variable, log=True, bounds=has_bounds)
    caption = (
        "The exponent of growth. An agent that is still linear has not begun to learn, so its "
        "exponent is not a rate."
    )
    blocks.append(attempt(caption, stats.exponent, subject.results, variable, pool=subject.pool))
    if has_bounds:
        caption = "The proved bound on regret at the last episode, or why there is none."
        blocks.append(attempt(caption, stats.bound_summary, subject.results))
    return blocks


def _comparison(subject: Subject, variable: str) -> list[Block]:
    shown = subject.results if subject.winners is None else subject.winners
    if not subject.is_ranked or shown.sizes["agent"] < 2:
        return []
    caption = subject.caption(
        "The difference is agent minus baseline, paired by seed. Improvement is the chance that a "
        "run of the agent does better than one of the baseline."
    )
    return [attempt(caption, stats.compare, shown, variable=variable, pool=subject.pool)]


def _across_mdps(subject: Subject, variable: str) -> list[Block]:
    results = subject.results
    blocks = []
    if subject.is_regret and results.sizes["mdp"] > 1:
        blocks += figures(subject, "The performance profile.", plot.profile, variable=variable)
    for name, coordinate in results.coords.items():
        if coordinate.dims != ("mdp",) or name in _NOT_PROPERTIES:
            continue
        values = coordinate.values
        has_it = np.isfinite(values) if is_numeric(values) else is_set(values)
        if len(np.unique(values[has_it])) < 2:
            continue
        which = "" if has_it.all() else f", on the {has_it.sum():,} MDPs that have a finite one"
        caption = f"The {variable} against {name}{which}."
        if is_numeric(values):
            blocks += [
                attempt(subject.caption(caption), plot.scaling, part, str(name), variable=variable)
                for part in (group.isel(mdp=has_it) for group in subject.featured())
            ]
        else:
            blocks.append(attempt(caption, _by_text, results.isel(mdp=has_it), variable, str(name)))
    return blocks


def _by_text(results: xr.Dataset, variable: str, name: str) -> pd.DataFrame:
    """The mean over the MDPs that share each value of a coordinate."""
    values = results[name].values
    tables = {}
    for value in dict.fromkeys(values.tolist()):
        part = results.isel(mdp=values == value)
        table = stats.summary(part, variable, statistics="mean", pool=part.sizes["mdp"] > 1)
        tables[value] = table.droplevel("mdp") if part.sizes["mdp"] == 1 else table
    return pd.concat(tables, names=[name])
