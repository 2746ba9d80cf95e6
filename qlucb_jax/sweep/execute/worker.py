"""Send a task to another process, and play it there."""

import io
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import jax

from qlucb_jax import engine, sampling
from qlucb_jax._precision import in_64_bit_mode, own_settings
from qlucb_jax.identity.inspection import inspect
from qlucb_jax.plain.state import problem_of
from qlucb_jax.sweep.execute.tasks import Task
from qlucb_jax.sweep.plan.groups import select_agents

_turns = itertools.count()


class Packed(NamedTuple):
    task: bytes
    in_64_bit_mode: bool  # the sender's

    def open(self) -> Task:
        """Modules that this imports load in the sender's mode, as they did there."""
        with jax.enable_x64(self.in_64_bit_mode):
            task: Task = cloudpickle.loads(self.task)
        return task


def pack(task: Task) -> Packed:
    """Serialise a task with its code, so that an agent defined in a notebook can travel."""
    file = io.BytesIO()
    _Pickler(file).dump(task)
    return Packed(file.getvalue(), in_64_bit_mode())


def memory_needed(packed: Packed, device: str | None) -> int:
    task = packed.open()
    _require_same_code(task)
    return engine.Player(engine.devices(device)[0]).memory_needed(task.job)


def work_remotely(packed: Packed, device: str | None, seconds: float) -> engine.Outcome:
    """Play a task for about `seconds`. The devices of this process take turns."""
    task = packed.open()
    sampling.require_known_streams()
    _require_same_code(task)
    devices = engine.devices(device)
    player = engine.Player(devices[next(_turns) % len(devices)])
    deadline = time.monotonic() + seconds
    outcome = player.play(task.job, lambda *_: time.monotonic() < deadline)
    engine.release_memory()
    return outcome


@own_settings()
def _require_same_code(task: Task) -> None:
    """Code from a module travels by name, and this process may have another version of it."""
    inputs = task.job.inputs
    here = inspect(select_agents(inputs.rules, 0), problem_of(inputs.mdps))
    for what, sent, own in (
        (type(inputs.rules.agent).__name__, task.agent_code, here.agent_code),
        ("a measure or the start", task.observer_code, here.observer_code),
    ):
        if sent.is_known and not sent.matches(own):
            raise ValueError(
                f"a worker has other code for {what} than this process: restart the workers, with "
                "the same files and the same JAX. A monkeypatch does not reach them, so subclass"
            )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """JAX would round a float64 array as it arrives in a process that is not in 64-bit mode."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, jax.Array):
            return _rebuild_exactly, value.__reduce__()
        return super().reducer_override(value)


def _rebuild_exactly(rebuild: Callable[..., jax.Array], arguments: tuple[object]) -> jax.Array:
    with jax.enable_x64(True):
        return rebuild(*arguments)
