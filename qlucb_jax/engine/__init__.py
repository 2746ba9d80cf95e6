"""A faster way to the numbers of `plain`, for a tile of runs. It is the home of every layout trick.

The names below are all that the rest of the package uses. Shapes have H steps, S states, A actions,
M MDPs, L runs of each, and N = M · L runs in all.
"""

from qlucb_jax.engine.batching import play_one
from qlucb_jax.engine.checkpoint import Arrays
from qlucb_jax.engine.hardware import DeviceChoice, Hardware, devices, survey
from qlucb_jax.engine.player import FaultError, Job, Outcome, Player
from qlucb_jax.engine.program import PROGRAMS
from qlucb_jax.engine.sizing import Shape, Workload, cut, size_tile
from qlucb_jax.engine.spares import release_memory
from qlucb_jax.engine.state import Inputs

__all__ = [
    "PROGRAMS",
    "Arrays",
    "DeviceChoice",
    "FaultError",
    "Hardware",
    "Inputs",
    "Job",
    "Outcome",
    "Player",
    "Shape",
    "Workload",
    "cut",
    "devices",
    "play_one",
    "release_memory",
    "size_tile",
    "survey",
]
