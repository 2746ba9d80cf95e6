"""Choose a tile's shape from the problem's sizes and the device, and cut runs into tiles."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import fits
from qlucb_jax.engine.forward import VECTOR, ForwardEvaluator
from qlucb_jax.engine.tile import Tile
from qlucb_jax.planning import has_wide_rows
from qlucb_jax.sweep.group import Group
from qlucb_jax.sweep.hardware import Hardware

_POLICIES = 64  # evaluated side by side on a CPU: four registers
_STEPS = 4096  # in one episode of a CPU tile: enough to hide dispatch, few enough for the cache
_LAYER = 2**13  # states x policies whose losses fit the first-level cache
_CORE_CACHE = 3 * 2**18  # for the tables of an agent that reads them all in each episode
_CPU_MEMORY = 2**28  # for one tile
_GPU_BLOCK = 16
_REPORT_BYTES = 2**12  # of one run's reports in one call
_LARGEST_INDEX = 2**31


class Shape(NamedTuple):
    tile: Tile
    stops: int  # the most episodes that one call can report
    bytes: int  # roughly, at the peak of one call


class _Sizes(NamedTuple):
    """Bytes at the peak of a call."""

    run: int
    mdp: int
    policy: int  # one that waits in a block


def choose(group: Group, mdps: int, lanes: int, gap: int, hardware: Hardware) -> Shape:
    """The tile for `lanes` runs on each of `mdps` MDPs, recorded about every `gap` episodes."""
    problem, on_cpu = group.problem, hardware.platform == "cpu"
    cells = problem.horizon * problem.num_states * problem.num_actions
    report = sum(v.bytes for v in group.footprint.variables.values() if v.is_recorded)
    stops = int(np.clip(_REPORT_BYTES // max(report, 1), 8, 256))
    sizes = _Sizes(
        run=2 * group.footprint.state_bytes + stops * report + 200 * problem.horizon,
        mdp=4 * sum(leaf.nbytes for leaf in jax.tree.leaves(group.widest[0])) + 32 * cells,
        policy=4 * (cells + cells // problem.horizon),
    )
    is_forward = ForwardEvaluator.is_faster(group.widest[0])
    if is_forward or has_wide_rows(group.widest[0]):
        rows = cells // problem.horizon if problem.stationary else cells
        sizes = sizes._replace(mdp=sizes.mdp + 24 * rows * (problem.num_states + VECTOR))
    fits("one run", sum(sizes), "use a smaller MDP or agent", hardware.memory)
    if cells >= _LARGEST_INDEX:
        raise ValueError(f"H x S x A is {cells:,}: it must stay below 2^31")

    budget = min(hardware.memory / 4, _CPU_MEMORY if on_cpu else math.inf)
    most = widest = int(min(budget // sizes.run, _LARGEST_INDEX // (cells * _GPU_BLOCK)))
    if on_cpu:
        most = min(most, max(_POLICIES, _power_of_two(_STEPS // problem.horizon)))
        if not group.touches_few_cells:
            most = min(most, _power_of_two(_CORE_CACHE // group.footprint.state_bytes))
        cached = max(_LAYER // problem.num_states, _STEPS // (4 * problem.horizon), _POLICIES)
        widest = most if is_forward else min(most, _power_of_two(cached))

    width = _even_share(lanes, widest, math.ceil(hardware.slots / mdps), VECTOR)
    height = _even_share(mdps, int(min(most // width, budget // sizes.mdp)), hardware.slots, 1)
    side_by_side = width * height if is_forward else width
    block = 2 * _POLICIES // (side_by_side + 1) if on_cpu else _GPU_BLOCK
    block = _power_of_two(min(block, gap, budget // (sizes.policy * width * height)))
    tile = Tile(problem, height, width, block, hardware.platform, owns_compiler=True)
    return Shape(tile, stops, tile.runs * (sizes.run + block * sizes.policy) + height * sizes.mdp)


def cut(
    mdp_of_run: NDArray[np.intp], tile: Tile
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
    """Cut runs, sorted by MDP, into tiles: positions `[M, L]`, and which are not padding."""
    edges = np.flatnonzero(np.diff(mdp_of_run, prepend=-1, append=-1)).tolist()
    rows = [
        (first, end)
        for start, end in itertools.pairwise(edges)
        for first in range(start, end, tile.lanes)
    ]
    for i in range(0, len(rows), tile.mdps):
        taken = rows[i : i + tile.mdps]
        first, end = np.array(taken + [(taken[0][1], taken[0][1])] * (tile.mdps - len(taken))).T[
            ..., None
        ]
        positions = first + np.arange(tile.lanes)
        yield np.minimum(positions, end - 1), positions < end


def _even_share(total: int, most: int, slots: int, unit: int) -> int:
    """A size of at most `most` that gives each slot as many pieces, in units if it is large."""
    most = most // unit * unit or max(most, 1)
    pieces = math.ceil(math.ceil(total / most) / slots) * slots
    size = math.ceil(total / pieces)
    return math.ceil(size / unit) * unit if size > 2 * unit else size


def _power_of_two(limit: float) -> int:
    """The largest that does not exceed `limit`, and at least 1."""
    return 1 << (max(int(limit), 1).bit_length() - 1)
