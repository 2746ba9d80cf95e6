"""What a report is about: its main variable, and the agents that its figures show."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from qlucb_jax import stats
from qlucb_jax.plot.canvas import MOST_PANELS
from qlucb_jax.plot.looks import MOST_LINES
from qlucb_jax.stats.axes import AXES
from qlucb_jax.stats.parameters import families
from qlucb_jax.stats.samples import finals, more_is_better, raw_finals, run_variables

_MAIN = ("regret", "gap_regret", "chain_regret", "episode_gap", "reward", "switches")


class Subject(NamedTuple):
    results: xr.Dataset
    variable: str | None
    pool: bool
    winners: xr.Dataset | None  # if the agents are too many for one figure

    @property
    def is_regret(self) -> bool:
        return "regret" in (self.variable or "")

    @property
    def is_ranked(self) -> bool:
        """Whether the main variable tells a better agent from a worse one."""
        return self.is_regret or self.variable == "episode_gap" or more_is_better(self.variable)

    @property
    def can_tune(self) -> bool:
        if not (self.variable and self.is_ranked and self.results.sizes["seed"] > 1):
            return False
        array = raw_finals(self.results, self.variable)
        return len(families(array)) < len(array)

    def featured(self) -> list[xr.Dataset]:
        """The agents for the figures, in groups that are few enough to tell apart."""
        return in_groups(self.results if self.winners is None else self.winners)

    def caption(self, text: str) -> str:
        return text if self.winners is None else f"{text} It shows each family's winner."


def headline(results: xr.Dataset) -> tuple[str | None, bool]:
    """The variable that best sums the results up, if any does, and whether to pool the MDPs.

    Args:
        results: What `ql.run` or `ql.load` returned.
    """
    curves = [name for name in run_variables(results) if set(results[name].dims) == set(AXES)]
    main = next((name for name in (*_MAIN, *curves) if name in curves), None)
    return main, results.sizes["mdp"] > MOST_PANELS


def subject_of(results: xr.Dataset) -> Subject:
    variable, pool = headline(results)
    if variable and not np.isfinite(raw_finals(results, variable).values).all():
        variable = None  # it gets a section like any other variable with gaps
    subject = Subject(results, variable, pool, winners=None)
    if variable and subject.can_tune and len(finals(results, variable)) > MOST_LINES:
        return subject._replace(winners=stats.winners(results, pool, variable=variable))
    return subject


def in_groups(results: xr.Dataset) -> list[xr.Dataset]:
    count = results.sizes["agent"]
    groups = np.array_split(np.arange(count), (count - 1) // MOST_LINES + 1)
    return [results.isel(agent=slice(group[0], group[-1] + 1)) for group in groups]
