"""Play a tile on a device, in calls short enough to be interrupted."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax._precision import own_settings
from qlucb_jax.engine import spares
from qlucb_jax.engine.checkpoint import Arrays
from qlucb_jax.engine.hardware import Device
from qlucb_jax.engine.program import Buffers, Program, program_for
from qlucb_jax.engine.sizing import Shape
from qlucb_jax.engine.state import Inputs
from qlucb_jax.plain.faults import NEVER, Faults

_SENT_EACH_CALL = 2**16  # elements; below this, a transfer costs less than placing the array


class Job(NamedTuple):
    """A tile, and the episodes that it is to play."""

    program_key: str
    shape: Shape
    inputs: Inputs
    is_real: NDArray[np.bool_]  # [N]: which lanes hold a run, and are not padding
    episode: int  # those played so far
    state: Arrays  # each run's after them; empty at episode 0
    record: NDArray[np.int64]  # the episodes to report, of which the last ends the job
    keeps_state: bool  # whether the states are wanted even then


class Outcome(NamedTuple):
    """What some runs yielded up to an episode. Each array has a first axis of runs."""

    reached: int  # that episode
    record: NDArray[np.int64]  # those recorded on the way
    variables: Arrays  # those kept once are present only after the last episode
    state: Arrays  # empty if the runs will not go on
    latest: Arrays  # the variables of one number a run, at `reached` even if it is not recorded


GoOn = Callable[[int, Arrays], bool]  # is told the episode reached, and an Outcome's `latest`


class FaultError(Exception):
    """A rule went wrong in a run. The arguments are that run's position, and what happened."""


class Player:
    """Plays one job at a time."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def play(self, job: Job, go_on: GoOn) -> Outcome:
        """Play until the end, or until `go_on` is false. It is asked after each compiled call."""
        with own_settings(), jax.disable_jit(False):
            return self._play(job, go_on)

    def memory_needed(self, job: Job) -> int:
        """The bytes that the job's program takes on the device. It is compiled, and kept."""
        with own_settings(), jax.disable_jit(False):
            return program_for(job.program_key, job.shape, job.inputs, self.device).bytes()

    def _play(self, job: Job, go_on: GoOn) -> Outcome:
        program = program_for(job.program_key, job.shape, job.inputs, self.device)
        buffers = _buffers(program, job)
        leaves = [
            jax.device_put(leaf, self.device) if np.size(leaf) > _SENT_EACH_CALL else leaf
            for leaf in jax.tree.leaves(job.inputs)
        ]
        episode = job.episode
        last = int(job.record[-1])
        reported: dict[str, list[NDArray[Any]]] = defaultdict(list)
        while True:
            stops, recorded = _next_stops(job, episode, program.pace.episodes)
            started = time.monotonic()
            result = program.advance(buffers, leaves, episode, stops, episode == job.episode)
            buffers = result.buffers
            _raise_first(jax.tree.map(np.asarray, result.faults), job.is_real)
            latest = {}
            for name, on_device in result.reports.items():
                rows = np.asarray(on_device)
                reported[name].append(rows[:recorded].swapaxes(0, 1)[job.is_real])
                if rows.ndim == 2:
                    latest[name] = rows[len(stops) - 1, job.is_real]
            played = int(stops[-1]) - episode
            episode += played
            program.pace.observe(played, time.monotonic() - started)
            if not go_on(episode, latest) or episode == last:
                break

        variables = {name: np.concatenate(rows, 1) for name, rows in reported.items()}
        if episode == last:
            variables |= {name: np.asarray(x)[job.is_real] for name, x in result.finals.items()}
        state = {}
        if episode < last or job.keeps_state:
            lanes = program.unload(buffers, job.inputs.mdps)
            state = {name: array[job.is_real] for name, array in lanes.items()}
        spares.give(program, buffers)
        first, end = np.searchsorted(job.record, [job.episode, episode], "right")
        return Outcome(episode, job.record[first:end], variables, state, latest)


def _buffers(program: Program, job: Job) -> Buffers:
    if (spare := spares.take(program)) is not None and not job.state:
        return spare
    del spare
    lanes = np.cumsum(job.is_real) - 1  # padding repeats the run before it
    return program.load({name: x[lanes] for name, x in job.state.items()}, job.inputs.mdps)


def _next_stops(job: Job, episode: int, span: int) -> tuple[NDArray[np.int64], int]:
    """The episodes at which the next call reports, and how many of those are recorded ones."""
    until = min(episode + span, int(job.record[-1]))
    first, end = np.searchsorted(job.record, [episode, until], "right")
    stops = job.record[first:end][: job.shape.stops]
    if len(stops) == job.shape.stops or until in stops[-1:]:
        return stops, len(stops)
    return np.append(stops, until), len(stops)


def _raise_first(faults: Faults, is_real: NDArray[np.bool_]) -> None:
    firsts = np.min(jax.tree.leaves(faults), 0)[is_real]
    run = int(firsts.argmin())
    if firsts[run] < NEVER:
        raise FaultError(run, jax.tree.map(lambda x: x[is_real][run], faults).explain())
