"""The family behind the lower bound of Domingues et al. (2021, Theorem 9)."""

import math

import numpy as np

from qlucb_jax._checks import whole
from qlucb_jax.mdps.build import from_outcomes, require_room
from qlucb_jax.mdps.mdp import MDP, Labels


def hard_instance(
    num_actions: int = 2, depth: int = 2, *, horizon: int = 6, episodes: int, index: int = 0
) -> MDP:
    """Member `index` of the family that is hardest for a run of `episodes` episodes.

    The agent waits up to ⌊H/3⌋ steps, descends a tree of `depth` levels, and from a leaf reaches
    a paying state with probability 1/2. One (step, leaf, action) raises that to 1/2 + ε.

    Args:
        num_actions: A, which is also how many ways the tree branches.
        depth: The tree's levels.
        horizon: The steps in an episode, at least three times `depth`.
        episodes: The K for which ε is hardest.
        index: Which (step, leaf, action) is the better one.
    """
    waits, leaves, actions = shape = _choices(num_actions, depth, horizon)
    size = math.prod(shape)
    delay, best_leaf, best_action = np.unravel_index(whole("index", index, 0, size - 1), shape)
    epsilon = (1 - 1 / size) * math.sqrt(size / (8 * whole("episodes", episodes, (size + 1) // 2)))
    nodes = (actions * leaves - 1) // (actions - 1)
    inner, wait, good, bad = nodes - leaves, nodes, nodes + 1, nodes + 2

    require_room(horizon, nodes + 3, actions, 2)
    successors = np.zeros((horizon, nodes + 3, actions, 2), int)
    successors[:, :inner] = np.arange(1, nodes).reshape(inner, actions, 1)
    successors[:, inner:nodes] = good, bad
    successors[: waits - 1, wait, 0] = wait
    successors[:, good], successors[:, bad] = good, bad
    probabilities = np.full(successors.shape, 0.5)
    probabilities[depth + delay, inner + best_leaf, best_action] += epsilon, -epsilon
    rewards = np.zeros(successors.shape)
    rewards[waits + depth :, good] = 1
    parameters = {"depth": depth, "index": index, "episodes": episodes}
    labels = Labels(f"hard-{index}", (*range(nodes), "wait", "good", "bad"), parameters=parameters)
    return from_outcomes(successors[None], probabilities, rewards, horizon, wait, [labels])[0]


def hard_family(
    num_actions: int = 2, depth: int = 2, *, horizon: int = 6, episodes: int
) -> list[MDP]:
    """Every `hard_instance`. The lower bound is on their mean regret: any one can be easy.

    Args:
        num_actions: A, which is also how many ways the tree branches.
        depth: The tree's levels.
        horizon: The steps in an episode, at least three times `depth`.
        episodes: The K for which ε is hardest.
    """
    size = math.prod(_choices(num_actions, depth, horizon))
    require_room(size, horizon, size // (horizon // 3), num_actions)
    return [
        hard_instance(num_actions, depth, horizon=horizon, episodes=episodes, index=index)
        for index in range(size)
    ]


def _choices(num_actions: int, depth: int, horizon: int) -> tuple[int, int, int]:
    """How many steps, leaves and actions the better transition can be hidden among."""
    actions, depth = whole("num_actions", num_actions, 2), whole("depth", depth, 2, 32)
    return whole("horizon", horizon, 3 * depth) // 3, actions ** (depth - 1), actions
