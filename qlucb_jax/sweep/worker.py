"""Run one tile for a while, in this process or on another machine."""

import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax.engine import xla
from qlucb_jax.engine.state import Fault, Inputs
from qlucb_jax.sweep import hardware
from qlucb_jax.sweep.program import program_for
from qlucb_jax.sweep.results import Arrays, Piece
from qlucb_jax.sweep.tiling import Shape

_SENT_EACH_CALL = 2**16  # elements; below this, a transfer costs less than placing the array
_FAULTS = {
    Fault.START: "start returned a state that the MDP lacks",
    Fault.POLICY: "the agent chose an action out of range, or probabilities that do not sum to 1",
    Fault.NAN: "the agent's state holds NaN: look for 0/0, inf − inf or the root of a negative",
}
_turns = itertools.count()


class Task(NamedTuple):
    program_id: str
    shape: Shape
    inputs: Inputs
    runs: NDArray[np.intp]  # the numbers of the tile's runs, less the padding
    is_real: NDArray[np.bool_]  # [N]: which lanes are not padding
    episode: int  # those played so far
    state: Arrays  # after them, for each of `runs`; empty at episode 0
    record: NDArray[np.int64]
    keeps_state: bool


def work(task: Task, device: Any, seconds: float, go_on: Callable[[int], bool]) -> Piece:
    """Play until the end, for about `seconds`, or until `go_on(episodes just played)` is false."""
    with xla.own_settings():
        program = program_for(task.program_id, task.shape, task.inputs, device)
        lanes = np.cumsum(task.is_real) - 1  # padding repeats the run before it
        buffers = program.load({name: array[lanes] for name, array in task.state.items()})
        inputs = [
            jax.device_put(leaf, device) if np.size(leaf) > _SENT_EACH_CALL else leaf
            for leaf in jax.tree.leaves(task.inputs)
        ]
        episode, last, deadline = task.episode, int(task.record[-1]), time.monotonic() + seconds
        reported: dict[str, list[NDArray[Any]]] = {}
        while True:
            stops, recorded = _next_stops(task, episode, program.pace.episodes)
            stretch = program.stretch(episode, stops, is_first=episode == task.episode)
            started = time.monotonic()
            buffers, reports, finals, faults = program.advance(buffers, inputs, stretch)
            _raise_on(np.asarray(faults))
            for name, rows in reports.items():
                by_run = np.asarray(rows)[:recorded].swapaxes(0, 1)
                reported.setdefault(name, []).append(by_run[task.is_real])
            played, episode = int(stops[-1]) - episode, int(stops[-1])
            program.pace.observe(played, time.monotonic() - started)
            if not go_on(played) or episode == last or time.monotonic() > deadline:
                break

        variables = {name: np.concatenate(rows, 1) for name, rows in reported.items()}
        if episode == last:
            variables |= {name: np.asarray(values)[task.is_real] for name, values in finals.items()}
        kept = program.unload(buffers, task.is_real) if episode < last or task.keeps_state else {}
        program.recycle(buffers)
        first, end = np.searchsorted(task.record, [task.episode, episode], "right")
        return Piece(task.runs, episode, task.record[first:end], variables, kept)


def work_remotely(packed: bytes, device: str | None, seconds: float) -> Piece:
    """`work` on a task sent by `pack`. The devices of this process take turns."""
    import cloudpickle

    found = hardware.devices(device)
    return work(
        cloudpickle.loads(packed), found[next(_turns) % len(found)], seconds, lambda _: True
    )


def pack(task: Task) -> bytes:
    """Serialise a task with its code, so that an agent defined in a notebook can travel."""
    import cloudpickle

    return bytes(cloudpickle.dumps(task))


def _next_stops(task: Task, episode: int, span: int) -> tuple[NDArray[np.int64], int]:
    """The episodes at which the next call reports, and how many of those are recorded ones."""
    until = min(episode + span, int(task.record[-1]))
    first, end = np.searchsorted(task.record, [episode, until], "right")
    stops = task.record[first:end][: task.shape.stops]
    if len(stops) == task.shape.stops or until in stops[-1:]:
        return stops, len(stops)
    return np.append(stops, until), len(stops)


def _raise_on(faults: NDArray[np.uint8]) -> None:
    for fault, message in _FAULTS.items():
        if (faults & int(fault)).any():
            raise ValueError(message)
