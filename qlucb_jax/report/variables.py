"""The sections on everything else that was measured. No variable goes unmentioned."""

import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax import plot, stats
from qlucb_jax.plot.canvas import MOST_PANELS
from qlucb_jax.report.blocks import Block, Section, Table, attempt
from qlucb_jax.report.findings import figures, summary
from qlucb_jax.report.subject import Subject
from qlucb_jax.stats import intervals
from qlucb_jax.stats.guarantees import CHAIN, proof_bounds
from qlucb_jax.stats.samples import clusters, raw_finals, run_variables, table

_MAPS = {"visits": plot.visits, "v": plot.values}


def sections(subject: Subject) -> list[Section]:
    results = subject.results
    found = []
    covered = {subject.variable}
    if "chain_final" in results:
        checks = stats.proof_checks(results)
        covered |= {*CHAIN, *checks.columns}
        found.append(Section("Proof", _proof(subject, checks)))
    scalars = run_variables(results)
    found += [Section(name, _variable(subject, name)) for name in scalars if name not in covered]
    found.append(Section("The agents' tables", _maps(subject)))
    others = [str(name) for name in results if name not in (*scalars, *_MAPS)]
    return [*found, Section("Not drawn", _listed(results, others))]


def _proof(subject: Subject, checks: pd.DataFrame) -> list[Block]:
    caption = "Each step's median bound on regret. It is a true bound only in runs where E1 held."
    return [
        Table(
            "The checks. A negative slack means that a statement failed, and an empty cell that it "
            "does not apply.",
            checks,
        ),
        *figures(subject, caption, plot.proof),
        attempt("The same steps as a table.", _steps, subject.results),
    ]


def _steps(results: xr.Dataset) -> pd.DataFrame:
    return proof_bounds(results).assign(note=stats.bound_summary(results)["note"])


def _variable(subject: Subject, name: str) -> list[Block]:
    values = raw_finals(subject.results, name).values
    has_it = ~np.isnan(values).all((1, 2))
    if not (has_it.any() and np.isfinite(values[has_it]).all()):
        caption = f"The final {name}. It is not a finite number for every run, so it is not drawn."
        return [Table(caption, _with_gaps(subject, name))]
    remark = "" if has_it.all() else "Agents that do not have it are left out."
    is_truth_value = subject.results[name].dtype.kind == "b"
    if is_truth_value:
        blocks: list[Block] = [
            Table(f"The share of runs that end with {name} true.", _shares(subject, name))
        ]
    else:
        blocks = [summary(subject, name, ["mean", "median"], remark)]
    for group in subject.featured():
        if group[name].isnull().all():
            continue
        if "episode" in group[name].dims:
            band = "mean" if is_truth_value else "quantile"
            caption = subject.caption(f"The curves of {name}.")
            blocks.append(attempt(caption, plot.regret, group, name, band=band))
        else:
            caption = subject.caption(f"The distribution of {name}.")
            blocks.append(attempt(caption, plot.ecdf, group, name))
    return blocks


def _shares(subject: Subject, name: str) -> pd.DataFrame:
    """Unlike a mean's interval, that of a share stays wide when all runs agree."""
    array = raw_finals(subject.results, name)
    found = intervals.proportion(clusters(array, subject.pool) > 0, intervals.Method())
    return table(array, subject.pool, found.columns("share"))


def _with_gaps(subject: Subject, name: str) -> pd.DataFrame:
    """How many runs are NaN or infinite, and the range of the others."""
    array = raw_finals(subject.results, name)
    runs = array.values.reshape(len(array), -1) if subject.pool else array.values
    finite = pd.DataFrame(np.where(np.isfinite(runs), runs, np.nan).reshape(-1, runs.shape[-1]).T)
    ranges = {"least": finite.min(), "median": finite.median(), "greatest": finite.max()}
    columns = {
        "runs": runs.shape[-1],
        "NaN": np.isnan(runs).sum(-1),
        "infinite": np.isinf(runs).sum(-1),
    }
    columns |= {
        f"finite_{which}": values.to_numpy().reshape(runs.shape[:-1])
        for which, values in ranges.items()
    }
    return table(array, subject.pool, columns)


def _maps(subject: Subject) -> list[Block]:
    blocks = []
    for name, draw in _MAPS.items():
        for group in subject.featured() * (name in subject.results):
            count = group.sizes["mdp"]
            shown = min(count, max(2 * MOST_PANELS // group.sizes["agent"], 1), MOST_PANELS)
            which = "" if shown == count else f", on the first {shown} of {count:,} MDPs"
            caption = subject.caption(
                f"The mean of {name} over {group.sizes['seed']:,} seeds{which}."
            )
            blocks += [attempt(caption, draw, group.isel(mdp=[mdp])) for mdp in range(shown)]
    return blocks


def _listed(results: xr.Dataset, names: list[str]) -> list[Block]:
    dimensions = [", ".join(map(str, results[name].dims)) for name in names]
    caption = "These hold more than one number for each run. Read them with ql.load."
    return [Table(caption, pd.DataFrame({"variable": names, "dimensions": dimensions}))] * bool(
        names
    )
