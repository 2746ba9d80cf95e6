"""Choose a tile's shape from the problem's sizes and the device, and cut runs into tiles."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import fits
from qlucb_jax.engine.tile import Tile
from qlucb_jax.sweep.group import Group
from qlucb_jax.sweep.hardware import Hardware

_VECTOR = 16  # float32 values in the widest CPU register
_POLICIES = 64  # evaluated side by side on a CPU: four registers
_STEPS = 2560  # in one episode of a CPU tile: enough to hide dispatch, few enough for the cache
_CORE_CACHE = 2**20  # for an agent that reads all of its tables in every episode
_CPU_MEMORY = 2**28  # for any other
_GPU_BLOCK = 16
_REPORT_BYTES = 2**12  # of one run's reports in one call
_LARGEST_INDEX = 2**31


class Shape(NamedTuple):
    tile: Tile
    stops: int  # the most episodes that one call can report
    bytes: int  # roughly, at the peak of one call


def choose(group: Group, mdps: int, lanes: int, gap: int, hardware: Hardware) -> Shape:
    """The tile for `lanes` runs on each of `mdps` MDPs, recorded about every `gap` episodes."""
    problem, footprint, on_cpu = group.problem, group.footprint, hardware.platform == "cpu"
    rows = problem.horizon * problem.num_states
    report = sum(
        variable.bytes for variable in footprint.variables.values() if variable.is_recorded
    )
    stops = int(np.clip(_REPORT_BYTES // max(report, 1), 8, 256))
    run_bytes = 2 * footprint.state_bytes + stops * report + 200 * problem.horizon
    mdp_bytes = (
        4 * sum(leaf.nbytes for leaf in jax.tree.leaves(group.widest[0]))
        + 32 * rows * problem.num_actions
    )
    policy_bytes = 4 * problem.num_actions * (rows + problem.num_states)  # in a block, at the most
    fits("one run", run_bytes + mdp_bytes, "use a smaller MDP or agent", hardware.memory)
    if rows * problem.num_actions >= _LARGEST_INDEX:
        raise ValueError(f"H x S x A is {rows * problem.num_actions:,}: it must stay below 2^31")

    budget = min(hardware.memory / 4, _CPU_MEMORY if on_cpu else math.inf)
    most = min(budget // run_bytes, _LARGEST_INDEX // (rows * problem.num_actions * _GPU_BLOCK))
    widest = most
    if on_cpu:
        most = min(most, max(_POLICIES, _power_of_two(_STEPS // problem.horizon)))
        if not group.touches_few_cells:
            most = min(most, _CORE_CACHE // footprint.state_bytes)
        widest = most if problem.num_states <= _VECTOR else min(most, _POLICIES)

    width = _even_share(lanes, int(widest), math.ceil(hardware.slots / mdps))
    height = int(min(most // width, budget // mdp_bytes, math.ceil(mdps / hardware.slots)))
    height = math.ceil(mdps / math.ceil(mdps / max(height, 1)))
    block = min(
        _POLICIES // width if on_cpu else _GPU_BLOCK, gap, budget // (policy_bytes * width * height)
    )
    tile = Tile(problem, height, width, _power_of_two(block), hardware.platform, owns_compiler=True)
    return Shape(
        tile, stops, tile.runs * (run_bytes + tile.block * policy_bytes) + height * mdp_bytes
    )


def cut(
    mdp_of_run: NDArray[np.intp], tile: Tile
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
    """Cut runs, sorted by MDP, into tiles: positions `[M, L]`, and which of them are not padding."""
    edges = np.flatnonzero(np.diff(mdp_of_run, prepend=-1, append=-1)).tolist()
    rows = [
        (first, end)
        for start, end in zip(edges, edges[1:], strict=False)
        for first in range(start, end, tile.lanes)
    ]
    for i in range(0, len(rows), tile.mdps):
        taken = rows[i : i + tile.mdps]
        first, end = np.array(taken + [(taken[0][1], taken[0][1])] * (tile.mdps - len(taken))).T[
            ..., None
        ]
        positions = first + np.arange(tile.lanes)
        yield np.minimum(positions, end - 1), positions < end


def _even_share(total: int, most: int, slots: int) -> int:
    """A width that splits `total` evenly between the slots, with little padding."""
    most = most // _VECTOR * _VECTOR or _power_of_two(most)
    pieces = math.ceil(math.ceil(total / most) / slots) * slots
    width = math.ceil(total / pieces)
    return math.ceil(width / _VECTOR) * _VECTOR if width > _VECTOR else _power_of_two(2 * width - 1)


def _power_of_two(limit: float) -> int:
    """The largest that does not exceed `limit`, and at least 1."""
    return 1 << (max(int(limit), 1).bit_length() - 1)
