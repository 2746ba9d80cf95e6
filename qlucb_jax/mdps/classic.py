"""Small standard MDPs that test exploration."""

import numpy as np

from qlucb_jax._checks import one_of, whole, within
from qlucb_jax.mdps.build import from_outcomes, require_room
from qlucb_jax.mdps.mdp import MDP, Labels, Table


def river_swim(num_states: int = 6, horizon: int = 20) -> MDP:
    """RiverSwim as in Osband et al. (2013): drift left for 0.005, or fight the current for 1.

    Args:
        num_states: The length of the river.
        horizon: The steps in an episode.
    """
    successors = _line(whole("num_states", num_states, 2))
    probabilities = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (len(successors), 1, 1))
    probabilities[0, 1], probabilities[-1, 1] = (0, 0.4, 0.6), (0.4, 0.6, 0)
    rewards = np.zeros((len(successors), 2, 1))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    labels = Labels("river_swim", actions=("left", "right"))
    return _single(successors, probabilities, rewards, horizon, labels)


def chain(num_states: int = 15, horizon: int = 30, *, slip: float = 0.1) -> MDP:
    """A line whose moves reverse with probability `slip`; its ends pay 0.05 and 1.

    Args:
        num_states: The length of the line.
        horizon: The steps in an episode.
        slip: The probability that a move goes the other way.
    """
    within("slip", slip, 0, 1)
    successors = _line(whole("num_states", num_states, 2))
    probabilities = np.array([[1 - slip, 0, slip], [slip, 0, 1 - slip]])
    rewards = np.zeros((len(successors), 1, 1))
    rewards[0], rewards[-1] = 0.05, 1
    labels = Labels("chain", actions=("left", "right"), parameters={"slip": slip})
    return _single(successors, probabilities, rewards, horizon, labels)


def deep_sea(size: int = 10, *, stochastic: bool = False, seed: int = 0) -> MDP:
    """Deep Sea as in bsuite, with H = `size`: the row is the step and the column the state.

    Going right costs 0.01 / size and pays 1 in the last column.

    Args:
        size: The rows and the columns.
        stochastic: Whether going right fails with probability 1 / size.
        seed: Fixes which action means right in each cell.
    """
    size = whole("size", size)
    one_of("stochastic", stochastic, (False, True))
    require_room(size, size, 2, 3)
    right = _generator(seed).integers(2, size=(size, size, 1, 1)) == np.arange(2)[:, None]
    failure = 1 / size if stochastic else 0
    probabilities = np.where(right, [0, failure, 1 - failure], [1, 0, 0])
    rewards = right * ((np.arange(size) == size - 1) - 0.01 / size)[:, None, None]
    labels = Labels("deep_sea", parameters={"stochastic": stochastic, "seed": seed})
    return _single(_line(size), probabilities, rewards, size, labels)


def combination_lock(horizon: int = 10, num_actions: int = 2, *, seed: int = 0) -> MDP:
    """One secret action a step advances, and the last pays 1; any other leads to a dead state.

    Args:
        horizon: The length of the combination.
        num_actions: The choices at each step.
        seed: Fixes the secret actions.
    """
    dead, num_actions = whole("horizon", horizon), whole("num_actions", num_actions)
    require_room(dead + 1, num_actions)
    secret = _generator(seed).integers(num_actions, size=dead)
    successors, rewards = (
        np.full((dead + 1, num_actions, 1), dead),
        np.zeros((dead + 1, num_actions, 1)),
    )
    successors[np.arange(dead), secret, 0] = np.arange(1, dead + 1)
    rewards[dead - 1, secret[-1]] = 1
    labels = Labels("combination_lock", parameters={"seed": seed})
    return _single(successors, np.ones(1), rewards, horizon, labels)


def six_arms(horizon: int = 20) -> MDP:
    """SixArms (Strehl and Littman 2008): a hub, and six rooms that pay more the rarer the entry.

    Args:
        horizon: The steps in an episode.
    """
    entry = np.array([1, 0.15, 0.10, 0.05, 0.03, 0.01])
    stays = np.eye(6)
    stays[0] = np.arange(6) != 4
    inside = np.vstack([entry, stays])  # the probability of being in a room after the step
    room = np.vstack([np.arange(1, 7), np.tile(np.arange(1, 7)[:, None], 6)])
    rewards = np.vstack([np.zeros(6), stays * np.array([50, 133, 300, 800, 1660, 6000])[:, None]])
    successors, probabilities = np.stack([room, 0 * room], -1), np.stack([inside, 1 - inside], -1)
    return _single(successors, probabilities, rewards[..., None], horizon, Labels("six_arms"))


def _line(num_states: int) -> Table:
    """The state to the left, the state itself and the state to the right, as [S, 1, 3]."""
    require_room(num_states, 2, 3)
    neighbours: Table = np.arange(num_states)[:, None, None] + np.arange(-1, 2)
    return neighbours.clip(0, num_states - 1)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole("seed", seed, 0))


def _single(
    successors: Table, probabilities: Table, rewards: Table, horizon: int, labels: Labels
) -> MDP:
    return from_outcomes(
        np.array(successors, ndmin=5), probabilities, rewards, horizon, 0, [labels]
    )[0]
