"""Agents against each other."""

import numpy as np
import pandas as pd

from qlucb_jax._checks import one_of
from qlucb_jax.stats import intervals
from qlucb_jax.stats.axes import Array, Results
from qlucb_jax.stats.intervals import Method
from qlucb_jax.stats.samples import as_cost, clusters, finals, table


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

    Args:
        results: What `ql.run` returned, or a selection of it.
        agent: The label of the agent to judge.
        baseline: The label of the agent to judge it against.
        variable: What to compare, at the last episode. Less is better, except of "reward".
        confidence: The level of the intervals.
        pool: Treat the runs on all MDPs together. The intervals then resample whole MDPs.
        seed: The seed of the bootstrap.
    """
    array = finals(results, variable)
    method = Method(confidence, seed)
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

    cost = as_cost(ours.values, array.name)
    their_cost = as_cost(theirs, array.name)
    wins = 1 - _placements(cost, their_cost)
    losses = _placements(their_cost, cost)
    differences = clusters(ours.copy(data=ours.values - theirs), pool)
    influence = clusters(ours.copy(data=wins + losses), pool)
    improvement = clusters(ours.copy(data=wins), pool).mean((-2, -1))
    if pool:  # an MDP's own probability is then one observation
        influence = influence / 2
    columns = {"baseline": np.asarray(baseline)}
    columns |= intervals.mean(differences, method).columns("difference")
    columns["difference_se"] = intervals.standard_error(differences)
    columns |= intervals.probability(influence, method, improvement).columns("improvement")
    return table(ours, pool, columns)


def _placements(values: Array, others: Array) -> Array:
    """The share of `others` below each value, along the last axis, with ties counting half."""
    shares = np.empty(values.shape)
    for row in np.ndindex(values.shape[:-1]):
        ordered = np.sort(others[row])
        shares[row] = ordered.searchsorted(values[row]) + ordered.searchsorted(values[row], "right")
    return np.asarray(shares / (2 * others.shape[-1]))
