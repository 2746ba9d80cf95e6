"""Agents against each other."""

from typing import Any

import numpy as np
import pandas as pd

from qlucb_jax._checks import one_of
from qlucb_jax.stats import intervals
from qlucb_jax.stats.intervals import Estimate, Method
from qlucb_jax.stats.samples import (
    Results,
    clusters,
    coordinate,
    families,
    finals,
    hyperparameters,
    table,
)


def compare(
    results: Results,
    agent: str | None = None,
    baseline: str | None = None,
    *,
    variable: str = "regret",
    confidence: float = 0.95,
    pool: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """`agent`, by default each, against `baseline`, by default the first other one.

    `difference` is the mean of agent − baseline, paired by seed. `improvement` is the probability
    that a run of the agent has less regret than an independent run of the baseline on the same
    MDP, with ties counting half.
    """
    array, method = finals(results, variable), Method(confidence, seed)
    labels = array["agent"].values.tolist()
    agent, baseline = (None if x is None else np.asarray(x).item() for x in (agent, baseline))
    for name, label in (("agent", agent), ("baseline", baseline)):
        if label is not None:
            one_of(name, label, labels)
    if len(labels) < 2 or (agent is not None and agent == baseline):
        raise ValueError(f"compare needs two different agents, and the results have {labels}")
    baseline = next(x for x in labels if x != agent) if baseline is None else baseline
    ours = array.sel(agent=[x for x in labels if x != baseline] if agent is None else [agent])
    theirs = np.broadcast_to(array.sel(agent=baseline).values, ours.shape)

    cost, their_cost = _as_cost(ours.values, array.name), _as_cost(theirs, array.name)
    wins, losses = 1 - _placements(cost, their_cost), _placements(their_cost, cost)
    differences, influence = (
        clusters(ours.copy(data=x), pool) for x in (ours.values - theirs, wins + losses)
    )
    improvement = clusters(ours.copy(data=wins), pool).mean((-2, -1))
    if pool:  # an MDP's own probability is then one observation
        influence = influence / 2
    columns = {"baseline": baseline} | intervals.mean(differences, method).columns("difference")
    columns |= intervals.probability(influence, method, improvement).columns("improvement")
    return table(ours, pool, columns)


def best(
    results: Results, variable: str = "regret", *, confidence: float = 0.95, seed: int = 0
) -> pd.DataFrame:
    """For each family of agents and each MDP, the one with the least mean regret.

    It is chosen on the first half of the seeds and reported on the second, so that its luck does
    not flatter it. `on_edge` says that the best value may lie outside the grid.
    """
    array, method = finals(results, variable), Method(confidence, seed)
    if array.sizes["seed"] < 2:
        raise ValueError("best chooses on some seeds and reports on others: run at least two")
    choosing, reporting = np.split(array.values, [array.sizes["seed"] // 2], -1)
    family_of, mdps, tables = families(array), np.arange(array.sizes["mdp"]), {}
    for family in dict.fromkeys(family_of.tolist()):
        members = np.flatnonzero(family_of == family)
        chosen = members[_as_cost(choosing[members].mean(-1), array.name).argmin(0)]
        columns, on_edge = {"agent": array["agent"].values[chosen]}, np.zeros(len(mdps), bool)
        for name in hyperparameters(array):
            grid = coordinate(array, name)
            low, high = np.fmin.reduce(grid[members]), np.fmax.reduce(grid[members])
            if (low < high).any():
                columns[name] = value = grid[chosen, mdps]
                on_edge |= (low < high) & ((value == low) | (value == high))
        found: Estimate = intervals.mean(reporting[chosen, mdps, :, None], method)
        columns |= {"on_edge": on_edge} | found.columns("mean")
        tables[family] = pd.DataFrame(columns, array["mdp"].to_index())
    return pd.concat(tables, names=["family"])


def _as_cost(values: Any, variable: Any) -> Any:
    """Less is better, except of reward."""
    return -values if variable == "reward" else values


def _placements(values: Any, others: Any) -> Any:
    """The share of `others` below each value, along the last axis, with ties counting half."""
    shares = np.empty(values.shape)
    for row in np.ndindex(values.shape[:-1]):
        ordered = np.sort(others[row])
        shares[row] = ordered.searchsorted(values[row]) + ordered.searchsorted(values[row], "right")
    return shares / (2 * others.shape[-1])
