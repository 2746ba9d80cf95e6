"""The bound that depends on an MDP's gaps. docs/theory.md proves it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlucb_jax import instances, planning
from qlucb_jax.mdps.mdp import MDP, Table
from qlucb_jax.theory.bounds import C1, checked_episodes, log_term


def gap_bound(
    mdp: MDP,
    episodes: ArrayLike,
    delta: float = 0.05,
    *,
    c1: float = C1,
    planned_episodes: int | None = None,
    any_start: bool = False,
) -> NDArray[np.float64]:
    """A bound on the expected regret of `UCBHoeffding(c1, delta)`, from the MDP's least gaps.

    It is about 9H⁶SAι/Δmin + δHK/2, in the MDP's reward units. With δ = 1/K it is logarithmic.

    Args:
        mdp: One MDP, whose rewards are fixed by the state and the action.
        episodes: The length of the run, K, or an array of lengths.
        delta: The agent's δ.
        c1: The agent's bonus constant, at least 1/√2.
        planned_episodes: The K in the agent's bonus, if `episodes` are prefixes of such a run.
        any_start: Whether episodes may begin in any state, as under adversarial starts.
    """
    gaps = planning.solve(mdp).gaps / mdp.reward_scale
    if mdp.has_random_rewards:
        raise ValueError("gap_bound needs one reward for each state and action, not random ones")
    played, planned = checked_episodes(mdp, episodes, delta, c1, planned_episodes)
    is_counted = instances.reachable_cells(mdp, any_start=any_start) & (gaps > 0)
    least = np.where(is_counted, gaps, np.inf).min((1, 2))
    iota = log_term(mdp, planned, delta)[..., None]
    on_e1 = step_bounds(least, mdp.num_states * mdp.num_actions, iota, c1).sum(-1)
    return np.asarray(mdp.reward_scale * (on_e1 + delta * mdp.horizon * played / 2))[()]


def step_bounds(least_gaps: Table, cells: int, iota: Table, c1: Table) -> Table:
    """B_h `[H]`: on E1, the most that step h's gaps add up to, or 0 if it has none."""
    horizon = len(least_gaps)
    caps = np.arange(horizon, 0, -1.0)
    per_cell = 2 + 54 * c1**2 * float(horizon) ** 3 * iota / least_gaps
    return (least_gaps < np.inf) * cells * caps**2 * per_cell
