"""The MDP type, its families and its importers."""

from qlucb_jax.mdps.arrays import from_arrays
from qlucb_jax.mdps.classic import chain, combination_lock, deep_sea, river_swim, six_arms
from qlucb_jax.mdps.dense import to_arrays
from qlucb_jax.mdps.files import from_file
from qlucb_jax.mdps.generated import garnet, random
from qlucb_jax.mdps.grids import grid_world
from qlucb_jax.mdps.gym import from_gymnasium
from qlucb_jax.mdps.hard import hard_family, hard_instance
from qlucb_jax.mdps.mdp import MDP, stack
from qlucb_jax.mdps.variations import discounted, with_bernoulli_rewards, with_gaussian_rewards

__all__ = [
    "MDP",
    "chain",
    "combination_lock",
    "deep_sea",
    "discounted",
    "from_arrays",
    "from_file",
    "from_gymnasium",
    "garnet",
    "grid_world",
    "hard_family",
    "hard_instance",
    "random",
    "river_swim",
    "six_arms",
    "stack",
    "to_arrays",
    "with_bernoulli_rewards",
    "with_gaussian_rewards",
]
