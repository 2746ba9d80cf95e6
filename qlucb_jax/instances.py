"""What makes an MDP easy or hard: where policies go, and the gaps that they can meet."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlucb_jax import planning
from qlucb_jax._checks import fits
from qlucb_jax.mdps.mdp import MDP, require_single
from qlucb_jax.mdps.transitions import Transitions, start_of, transitions_of
from qlucb_jax.planning import Values


class Hardness(NamedTuple):
    """One row of `ql.hardness`."""

    reachable_cells: int
    min_gap: float
    inverse_gaps: float
    optimal_cells: int
    multiple_optimal_cells: int
    max_variance: float
    min_visit_probability: float


def occupancy(mdp: MDP, policy: ArrayLike) -> Values:
    """The probability `[H, S, A]` that a policy takes each action in each state, at each step.

    Args:
        mdp: One MDP. Episodes begin as it says.
        policy: Actions or probabilities, as `ql.evaluate` takes them.
    """
    require_single(mdp)
    weights = planning.as_probabilities(mdp, policy)
    fits("the occupancy", 8 * weights.size, "use a shorter horizon")
    found = np.empty(weights.shape)
    states = start_of(mdp)
    for step, moves in enumerate(_by_step(mdp)):
        found[step] = states[:, None] * weights[step]
        states = _arrivals(moves, found[step], moves.probabilities)
    return found


def reachable_cells(mdp: MDP, *, any_start: bool = False) -> NDArray[np.bool_]:
    """Whether some policy can visit each (h, x, a). An unavailable action is no cell."""
    shape = (mdp.horizon, mdp.num_states, mdp.num_actions)
    is_unavailable = False if mdp.labels.is_unavailable is None else mdp.labels.is_unavailable
    return _visited(mdp, ~np.broadcast_to(is_unavailable, shape), any_start)


def hardness_of(mdp: MDP, *, any_start: bool = False) -> Hardness:
    """The measures of one MDP, over its reachable cells."""
    solution = planning.solve(mdp)
    gaps = solution.gaps
    is_reachable = reachable_cells(mdp, any_start=any_start)
    positive = gaps[is_reachable & (gaps > 0)]
    is_optimal = is_reachable & (gaps == 0)
    has_rival = is_optimal & (is_optimal.sum(-1, keepdims=True) > 1)

    is_on_path = _visited(mdp, is_optimal, any_start)
    least_visited = np.nan
    if not (any_start or has_rival[is_on_path].any()):
        least_visited = occupancy(mdp, solution.policy).sum(-1)[is_on_path.any(-1)].min()
    return Hardness(
        reachable_cells=int(is_reachable.sum()),
        min_gap=float(positive.min(initial=np.inf)),
        inverse_gaps=float((1 / positive).sum()),
        optimal_cells=int(is_optimal.sum()),
        multiple_optimal_cells=int(has_rival.sum()),
        max_variance=float(_variances(mdp, solution.v)[is_reachable].max()),
        min_visit_probability=float(least_visited),
    )


def _visited(mdp: MDP, is_allowed: NDArray[np.bool_], any_start: bool) -> NDArray[np.bool_]:
    """The cells that allowed actions can lead to. Unlike probabilities, this cannot underflow."""
    is_visited = np.empty(is_allowed.shape, bool)
    is_here = (start_of(mdp) > 0) | any_start
    for step, moves in enumerate(_by_step(mdp)):
        is_visited[step] = is_here[:, None] & is_allowed[step]
        is_here = _arrivals(moves, is_visited[step], 1.0) > 0
    return is_visited


def _variances(mdp: MDP, v: Values) -> Values:
    """Var r + Var V*[h + 1] in each cell."""
    cells = mdp.num_states * mdp.num_actions

    def variance(moves: Transitions, values: Values) -> Values:
        means = np.bincount(moves.cells, moves.probabilities * values, cells)
        squares = moves.probabilities * (values - means[moves.cells]) ** 2
        return np.asarray(np.bincount(moves.cells, squares, cells), float)

    variances = [
        variance(moves, moves.rewards) + variance(moves, v[step + 1, moves.next_states])
        for step, moves in enumerate(_by_step(mdp))
    ]
    noise = float(mdp.reward_noise or 0) ** 2
    return np.reshape(variances, (mdp.horizon, mdp.num_states, -1)) + noise


def _arrivals(moves: Transitions, of_cells: NDArray[np.generic], shares: ArrayLike) -> Values:
    """What reaches each state if each transition carries its share of its cell's amount."""
    amounts = of_cells.ravel()[moves.cells] * np.asarray(shares)
    return np.asarray(np.bincount(moves.next_states, amounts, len(of_cells)), float)


def _by_step(mdp: MDP) -> list[Transitions]:
    """Each step's transitions, with their cells numbered x · A + a."""
    listed, shape = transitions_of(mdp)
    if mdp.stationary:
        return [listed] * mdp.horizon
    steps, cells = np.divmod(listed.cells, shape.states * shape.actions)
    order = np.argsort(steps, kind="stable")
    by_step = np.split(order, np.cumsum(np.bincount(steps))[:-1])
    return list(map(listed._replace(cells=cells).select, by_step))
