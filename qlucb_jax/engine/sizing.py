"""Choose a tile's shape from the problem's sizes and the device, and cut runs into tiles."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from qlucb_jax._checks import USABLE_SHARE, fits
from qlucb_jax.agents.cell_protocol import CellAgent
from qlucb_jax.agents.phases import learner_of
from qlucb_jax.agents.protocol import Agent
from qlucb_jax.engine.episode_learner import counts_by_outcome
from qlucb_jax.engine.forward import VECTOR, ForwardEvaluator
from qlucb_jax.engine.hardware import Hardware
from qlucb_jax.engine.runs_last import FLAT
from qlucb_jax.engine.tile import Tile
from qlucb_jax.engine.xla import IN_A_KERNEL
from qlucb_jax.identity.inspection import Inspection
from qlucb_jax.mdps import MDP
from qlucb_jax.measures import CellMeasure
from qlucb_jax.plain.cells import CellState
from qlucb_jax.plain.state import Rules, problem_of, size_in_bytes
from qlucb_jax.planning import has_wide_rows

_POLICIES = 64  # evaluated side by side on a CPU: four registers
_STEPS = 4096  # in one episode of a CPU tile: enough to hide dispatch, few enough for the cache
_LAYER = 2**13  # states x policies whose losses fit the first-level cache
_CORE_CACHE = 3 * 2**18  # for the tables of an agent that reads them all in each episode
_CPU_MEMORY = 2**28  # for one tile
_FLOAT64_VECTOR = 8
_KERNEL_STEPS = 256  # in an episode of a tile: with fewer, dispatch costs more than the work
_LAZY_STATES = 12  # with fewer, evaluation costs too little to be worth sparing
_LAZY_WIDTH = 8
_GPU_BLOCK = 16
_REPORT_BYTES = 2**12  # of one run's reports in one call
_LARGEST_INDEX = 2**31


class Workload(NamedTuple):
    """Runs that can share one compiled program."""

    rules: Rules
    inspection: Inspection
    widest: MDP  # the one with the most outcomes in a row
    mdps: int
    runs_per_mdp: int
    gap: int  # the usual number of episodes between recorded ones


class Shape(NamedTuple):
    tile: Tile
    stops: int  # the most episodes that one call can report
    bytes: int  # roughly, at the peak of one call
    slots: int  # those whose memory it takes


class _Sizes(NamedTuple):
    """Bytes at the peak of a call."""

    run: int
    mdp: int
    policy: int  # one that waits in a block


def size_tile(workload: Workload, hardware: Hardware) -> Shape:
    """The fastest tile that fits. A run too large for one slot's memory takes several slots."""
    problem = problem_of(workload.widest)
    cells = problem.horizon * problem.num_states * problem.num_actions
    stops = int(
        np.clip(_REPORT_BYTES // max(size_in_bytes(workload.inspection.reports), 1), 8, 256)
    )
    sizes = _sizes(workload, stops)
    fits("one run's tables", sum(sizes), "use a smaller MDP or agent", hardware.most_memory)
    if cells >= _LARGEST_INDEX:
        raise ValueError(f"H x S x A is {cells:,}: it must stay below 2^31")

    on_cpu = hardware.platform == "cpu"
    budget = min(hardware.memory / 4, _CPU_MEMORY if on_cpu else math.inf)
    most = widest = int(min(budget // sizes.run, _LARGEST_INDEX // (cells * _GPU_BLOCK)))
    if on_cpu:
        most, widest = _cached_runs(workload, most)
    slots_per_mdp = math.ceil(hardware.slots / workload.mdps)
    lanes = _even_share(workload.runs_per_mdp, widest, slots_per_mdp, VECTOR)
    most_mdps = int(min(most // lanes, budget // sizes.mdp))
    if on_cpu and not ForwardEvaluator.is_faster(workload.widest):
        most_mdps = min(most_mdps, 2 * _LAYER // (problem.num_states * _POLICIES))
    mdps = _even_share(workload.mdps, most_mdps, hardware.slots, 1)
    tile = Tile(problem, mdps, lanes, _GPU_BLOCK, hardware.platform, owns_compiler=True)
    if on_cpu:
        tile = _with_cpu_methods(tile, workload)
    block = _power_of_two(min(tile.block, workload.gap, budget // (sizes.policy * tile.runs)))
    size = tile.runs * (sizes.run + block * sizes.policy) + mdps * sizes.mdp
    slots = math.ceil(size / (USABLE_SHARE * hardware.memory)) if on_cpu else 1
    return Shape(dataclasses.replace(tile, block=block), stops, size, max(slots, 1))


def _cached_runs(workload: Workload, most: int) -> tuple[int, int]:
    """The most runs that suit a CPU's caches, in a tile and on one of its MDPs."""
    mdp = workload.widest
    most = min(most, max(_POLICIES, _power_of_two(_STEPS // mdp.horizon)))
    if _reads_all_tables(workload.rules.agent):
        cached = _power_of_two(_CORE_CACHE // _state_bytes(workload))
        fills_vectors_alone = not workload.inspection.calls.isdisjoint(FLAT)
        most = min(most, max(cached, _FLOAT64_VECTOR // (2 if fills_vectors_alone else 1)))
    if ForwardEvaluator.is_faster(mdp):
        return most, most
    layer = max(_LAYER // mdp.num_states, _STEPS // (4 * mdp.horizon), _POLICIES)
    return most, min(most, _power_of_two(layer))


def _reads_all_tables(agent: Agent) -> bool:
    """Whether it does so in each episode, and not only the cells that it visits."""
    learner = learner_of(agent)
    return not isinstance(learner, CellAgent) or learner.acts_by_episode


def _with_cpu_methods(tile: Tile, workload: Workload) -> Tile:
    mdp = workload.widest
    rules = workload.rules
    state = workload.inspection.state.agent
    has_actions = isinstance(state, CellState) and jnp.issubdtype(state.policy.dtype, jnp.integer)
    is_forward = ForwardEvaluator.is_faster(mdp)
    is_sparse = mdp.num_outcomes <= _LAZY_WIDTH and mdp.tail is None and not is_forward
    in_one_kernel = (
        has_actions
        and not _reads_all_tables(rules.agent)
        and (tile.runs < VECTOR or tile.runs * mdp.horizon <= _KERNEL_STEPS)
        and workload.inspection.operations <= IN_A_KERNEL
        and not (rules.needs_losses or rules.start_sees_policy)
        and not any(isinstance(measure, CellMeasure) for measure in rules.measures.values())
    )
    side_by_side = tile.runs if is_forward else tile.lanes
    # A kernel's call costs more than an episode, so a small MDP gets a longer block.
    policies = max(2 * _POLICIES, in_one_kernel * min(_LAYER // (mdp.num_states * tile.mdps), 512))
    return dataclasses.replace(
        tile,
        block=max(policies // (side_by_side + 1), 1),
        in_one_kernel=in_one_kernel,
        evaluates_lazily=has_actions and is_sparse and mdp.num_states >= _LAZY_STATES,
    )


def cut(
    mdp_of_run: NDArray[np.intp], shape: Shape
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
    """Cut runs, sorted by MDP, into tiles: positions `[M, L]`, and which are not padding."""
    tile = shape.tile
    edges = np.flatnonzero(np.diff(mdp_of_run, prepend=-1, append=-1)).tolist()
    rows = [
        (first, end)
        for start, end in itertools.pairwise(edges)
        for first in range(start, end, tile.lanes)
    ]
    for i in range(0, len(rows), tile.mdps):
        taken = rows[i : i + tile.mdps]
        empty_row = (taken[0][1], taken[0][1])
        firsts, ends = np.array(taken + [empty_row] * (tile.mdps - len(taken))).T[..., None]
        positions = firsts + np.arange(tile.lanes)
        yield np.minimum(positions, ends - 1), positions < ends


def _sizes(workload: Workload, stops: int) -> _Sizes:
    mdp = workload.widest
    layer = mdp.num_states * mdp.num_actions
    cells = mdp.horizon * layer
    mdp_bytes = 4 * size_in_bytes(mdp) + 32 * cells
    if ForwardEvaluator.is_faster(mdp) or has_wide_rows(mdp):
        mdp_bytes += 24 * (layer if mdp.stationary else cells) * (mdp.num_states + VECTOR)
    reports = stops * size_in_bytes(workload.inspection.reports)
    settings = sum(leaf[0].nbytes for leaf in jax.tree.leaves(workload.rules.agent))
    return _Sizes(
        run=2 * _state_bytes(workload) + settings + reports + 200 * mdp.horizon,
        mdp=mdp_bytes,
        policy=4 * (cells + layer),
    )


def _state_bytes(workload: Workload) -> int:
    state = workload.inspection.state
    if not counts_by_outcome(workload.rules.agent, workload.widest):
        return size_in_bytes(state)
    counts = size_in_bytes((state.agent.counts, state.agent.own_counts))
    slots_used = workload.widest.num_outcomes / workload.widest.num_states
    return size_in_bytes(state) - counts + int(counts * slots_used)


def _even_share(total: int, most: int, slots: int, unit: int) -> int:
    """A size of at most `most` that gives each slot as many pieces, in units if it is large."""
    most = most // unit * unit or max(most, 1)
    pieces = math.ceil(math.ceil(total / most) / slots) * slots
    size = math.ceil(total / pieces)
    return math.ceil(size / unit) * unit if size > 2 * unit else size


def _power_of_two(limit: float) -> int:
    """The largest that does not exceed `limit`, and at least 1."""
    return 1 << (max(int(limit), 1).bit_length() - 1)
