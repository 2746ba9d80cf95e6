"""Choose the tables and figures that suit a set of results, and lay them out."""

import base64
import io
from collections.abc import Callable
from functools import partial
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

from qlucb_jax import plot, stats
from qlucb_jax.plot.canvas import MOST_PANELS
from qlucb_jax.stats.guarantees import proof_bounds
from qlucb_jax.stats.samples import AXES, finals

_MOST_ROWS = 60  # shown on the page; the downloads are whole
_MAIN = ("regret", "gap_regret", "chain_regret", "episode_gap", "reward", "switches")


class Section(NamedTuple):
    title: str
    note: str = ""
    table: pd.DataFrame | None = None
    image: bytes | None = None


def headline(results: xr.Dataset) -> tuple[str | None, bool]:
    """The variable that best sums the results up, if any does, and whether to pool the MDPs."""
    curves = [
        str(name) for name, values in results.data_vars.items() if set(values.dims) == set(AXES)
    ]
    return next((name for name in (*_MAIN, *curves) if name in curves), None), results.sizes[
        "mdp"
    ] > MOST_PANELS


def png(axes: Any) -> bytes:
    """The figure of `axes` as an image. The figure is closed."""
    figure, image = np.ravel(axes)[0].figure, io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    plt.close(figure)
    return image.getvalue()


def to_html(results: xr.Dataset, title: str = "Results") -> str:
    """The set-up, tables and figures of `results`. Each table links to its CSV and LaTeX."""
    results = results.expand_dims([axis for axis in AXES if axis not in results.dims])
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page.filters |= {
        "base64": _base64,
        "readable": stats.readable,
        "csv": stats.to_csv,
        "latex": stats.to_latex,
    }
    sections = [*_set_up(results), *(_attempt(*item) for item in _analyses(results))]
    return page.from_string(template).render(title=title, sections=sections, most_rows=_MOST_ROWS)


def _set_up(results: xr.Dataset) -> list[Section]:
    facts = {f"{axis}s": f"{results.sizes[axis]:,}" for axis in ("agent", "mdp", "seed")}
    facts |= {
        name: str(value)
        for name, value in results.attrs.items()
        if name not in (*facts, "measure_code") and value != "null"
    }
    sections = [
        Section(
            "Set-up", table=pd.DataFrame({"setting": list(facts), "value": list(facts.values())})
        )
    ]
    for axis, title in (("agent", "Agents"), ("mdp", "MDPs")):
        hidden = ("order", "agent_id", "mdp_id", axis)
        columns = {
            n: c.values for n, c in results.coords.items() if c.dims == (axis,) and n not in hidden
        }
        sections.append(Section(title, table=pd.DataFrame(columns, results[axis].to_index())))
    return sections


def _analyses(results: xr.Dataset) -> list[tuple[str, str, Callable[[], Any]]]:
    """The title, note and maker of each table and figure that applies."""
    (variable, pool), found = headline(results), list[tuple[str, str, Callable[[], Any]]]()

    def add(applies: Any, title: str, note: str, make: Callable[..., Any], **options: Any) -> None:
        if applies:
            found.append((title, note, partial(make, results, **options)))

    if variable:
        main: dict[str, Any] = {"variable": variable}
        is_regret, agents, last = (
            "regret" in variable,
            results.sizes["agent"],
            finals(results, variable),
        )
        has_grid = agents > len(np.unique(results.coords.get("family", results["agent"])))
        note = "Brackets hold 95% intervals; ∞ means that the runs are too few to bound that side."
        add(
            True,
            f"Summary of {variable} at episode {last['episode'].item():,}",
            note,
            stats.summary,
            pool=pool,
            **main,
        )
        add(True, "Curves", "", plot.regret, **main)
        add(
            True,
            "Curves on logarithmic axes",
            "",
            plot.regret,
            log=True,
            bounds=variable == "regret" and not pool,
            **main,
        )
        add(True, "Distribution", "", plot.ecdf, **main)
        add(True, "Upper tail", "", plot.tail, **main)
        note = "A still-linear agent has not begun to learn, so its exponent is not a rate."
        add(is_regret, "Growth in the episodes", note, stats.exponent, pool=pool, **main)
        note = "The difference is agent minus baseline. Improvement is the chance of less regret."
        add(is_regret and agents > 1, "Comparison", note, stats.compare, pool=pool, **main)
        note = "Chosen on half of the seeds and reported on the others."
        add(is_regret and has_grid, "Best hyperparameters", note, stats.best, **main)
        add(has_grid, "Sensitivity", "", plot.sensitivity, **main)
        add(is_regret and results.sizes["mdp"] > 1, "Performance profile", "", plot.profile, **main)
    has_proof = "chain_final" in results
    add(
        has_proof,
        "Proof: checks",
        "A negative slack means that a statement failed.",
        stats.proof_checks,
    )
    note = "Each step's median bound on regret. It is a true bound only in runs where E1 held."
    add(has_proof, "Proof: how loose each step is", note, plot.proof)
    add(has_proof, "Proof: the same as a table", "", proof_bounds)
    add("visits" in results, "Visits", "", plot.visits)
    add("v" in results, "Values", "", plot.values)
    return found


def _attempt(title: str, note: str, make: Callable[[], Any]) -> Section:
    try:
        made = make()
    except ValueError as error:
        return Section(title, f"Not shown: {error}.")
    return (
        Section(title, note, made)
        if isinstance(made, pd.DataFrame)
        else Section(title, note, image=png(made))
    )


def _base64(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
