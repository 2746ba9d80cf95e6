"""Random MDPs, one or thousands at a time. MDP i of a seed does not depend on `count`."""

import numpy as np

from qlucb_jax._checks import one_of, whole, within
from qlucb_jax.mdps.build import from_outcomes, require_room
from qlucb_jax.mdps.mdp import MDP, Labels, Table


def garnet(
    num_states: int = 20,
    num_actions: int = 4,
    branching: int = 3,
    *,
    horizon: int = 10,
    seed: int = 0,
    count: int | None = None,
) -> MDP | list[MDP]:
    """A Garnet MDP, or a list of `count`.

    Each state and action has `branching` distinct successors, with probabilities uniform on the
    simplex, and a reward from U[0, 1].

    Args:
        num_states: S.
        num_actions: A.
        branching: The successors of each state and action.
        horizon: The steps in an episode.
        seed: Fixes the draw.
        count: How many to draw. MDP i of a seed does not depend on it.
    """
    cells = _cells(count, 1, num_states, num_actions)
    branching = whole("branching", branching, 1, cells[2])
    require_room(*cells, branching)
    picks, weights, rewards = _generators(seed)
    successors = _distinct(picks.random((*cells, branching)), cells[2])
    probabilities = weights.dirichlet(np.ones(branching), cells)
    labels = _labels("garnet", seed, cells[0], branching=branching)
    mdps = from_outcomes(successors, probabilities, rewards.random((*cells, 1)), horizon, 0, labels)
    return mdps[0] if count is None else mdps


def random(
    num_states: int = 5,
    num_actions: int = 2,
    *,
    horizon: int = 5,
    stationary: bool = True,
    concentration: float = 1.0,
    seed: int = 0,
    count: int | None = None,
) -> MDP | list[MDP]:
    """An MDP with Dirichlet(`concentration`) rows and U[0, 1] rewards, or a list of `count`.

    Args:
        num_states: S.
        num_actions: A.
        horizon: The steps in an episode.
        stationary: Whether all steps share one draw.
        concentration: At 1, rows are uniform on the simplex. Below it, they are more uneven.
        seed: Fixes the draw.
        count: How many to draw. MDP i of a seed does not depend on it.
    """
    one_of("stationary", stationary, (False, True))
    within("concentration", concentration, closed=False)
    cells = _cells(count, 1 if stationary else whole("horizon", horizon), num_states, num_actions)
    require_room(*cells, cells[2])
    _, weights, rewards = _generators(seed)
    probabilities = weights.dirichlet(np.full(cells[2], concentration), cells)
    successors = np.arange(cells[2])
    labels = _labels("random", seed, cells[0], stationary=stationary, concentration=concentration)
    mdps = from_outcomes(successors, probabilities, rewards.random((*cells, 1)), horizon, 0, labels)
    return mdps[0] if count is None else mdps


def _cells(count: int | None, layers: int, states: int, actions: int) -> tuple[int, int, int, int]:
    mdps = 1 if count is None else whole("count", count)
    return mdps, layers, whole("num_states", states), whole("num_actions", actions)


def _generators(seed: int) -> list[np.random.Generator]:
    return np.random.default_rng(whole("seed", seed, 0)).spawn(3)


def _labels(family: str, seed: int, count: int, **parameters: float) -> list[Labels]:
    shared = parameters | {"seed": seed}
    return [Labels(f"{family}-{seed}-{i}", parameters=shared) for i in range(count)]


def _distinct(uniforms: Table, population: int) -> Table:
    """Turn each row of uniforms into a uniformly random set of states, by Floyd's algorithm."""
    size = uniforms.shape[-1]
    chosen = np.zeros(uniforms.shape, np.int32)
    for i, highest in enumerate(range(population - size, population)):
        pick = (uniforms[..., i] * (highest + 1)).astype(np.int32)
        chosen[..., i] = np.where((chosen[..., :i] == pick[..., None]).any(-1), highest, pick)
    return chosen
