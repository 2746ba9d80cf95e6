"""Run one tile for a while, in this process or on another machine."""

import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from qlucb_jax.engine import xla
from qlucb_jax.engine.episodes import Fault, Inputs
from qlucb_jax.sweep import hardware
from qlucb_jax.sweep.program import Program, program_for
from qlucb_jax.sweep.results import Arrays, Piece
from qlucb_jax.sweep.tiling import Shape

_CALL_SECONDS = 0.1  # a compiled call can neither be interrupted nor report progress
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
        state = program.load({name: array[lanes] for name, array in task.state.items()})
        inputs = jax.tree.leaves(task.inputs)
        episode, last, deadline = task.episode, int(task.record[-1]), time.monotonic() + seconds
        stretches: list[Arrays] = []
        while True:
            stops, recorded = _next_stops(task, episode, program.span)
            padded, started = np.resize(stops, task.shape.stops).astype(np.int32), time.monotonic()
            state, *outputs = program.advance(
                state, inputs, np.int32(episode), padded, np.int32(len(stops))
            )
            reports, finals, faults = outputs
            _raise_on(np.asarray(faults))
            stretches.append(
                {
                    k: np.asarray(rows)[:recorded].swapaxes(0, 1)[task.is_real]
                    for k, rows in reports.items()
                }
            )
            played, episode = int(stops[-1]) - episode, int(stops[-1])
            _adapt(program, played, time.monotonic() - started)
            if not go_on(played) or episode == last or time.monotonic() > deadline:
                break

        variables = {
            name: np.concatenate([rows[name] for rows in stretches], 1) for name in reports
        }
        if episode == last:
            variables |= {name: np.asarray(values)[task.is_real] for name, values in finals.items()}
        kept = program.unload(state, task.is_real) if episode < last or task.keeps_state else {}
        program.recycle(state)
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


def _adapt(program: Program, played: int, elapsed: float) -> None:
    """Size calls to `_CALL_SECONDS`, or to several times their fixed cost if that is longer."""
    if played == 1:
        program.fastest_call = min(program.fastest_call, elapsed)
    target = max(_CALL_SECONDS, min(4 * program.fastest_call, 5 * _CALL_SECONDS))
    wanted = max(1, int(played * target / max(elapsed, 1e-6)))
    program.span = (
        min(wanted, 8 * played) if elapsed > target or played >= program.span else program.span
    )


def _raise_on(faults: NDArray[np.uint8]) -> None:
    for fault, message in _FAULTS.items():
        if (faults & int(fault)).any():
            raise ValueError(message)
