"""Where tasks run: on this machine's devices, or through an executor."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from qlucb_jax import engine, sampling
from qlucb_jax._checks import one_of
from qlucb_jax.sweep.execute.tasks import Task

CHECKPOINT_SECONDS = 30.0  # between the checkpoints of a long local tile
REMOTE_SECONDS = 10.0  # the same for a remote one, which reports progress only then
_UNKNOWN_WORKERS = 64


class Advance(NamedTuple):
    """What a tile has just played."""

    runs: NDArray[np.intp]
    steps: int  # of all those runs
    reached: int  # the episode
    latest: engine.Arrays  # as in an `Outcome`


Progress = Callable[[Advance], None]


@runtime_checkable
class DaskClient(Protocol):
    def get_executor(self, **options: bool) -> Executor: ...

    def nthreads(self) -> dict[str, int]: ...


class Runner(Protocol):
    hardware: engine.Hardware
    patience: float  # seconds for running tiles to hand back their state after an interruption

    def slots(self) -> int: ...

    def submit(self, task: Task, progress: Progress) -> Future[engine.Outcome]: ...

    def memory_needed(self, task: Task) -> int: ...

    def stop(self) -> None: ...


class LocalRunner:
    """One thread for each core or accelerator. JAX releases the GIL while a tile runs."""

    patience = 0.6

    def __init__(self, device: engine.DeviceChoice, checkpoints: bool) -> None:
        self._device = device
        self.hardware = engine.survey(device)
        sampling.require_known_streams()
        self._seconds = CHECKPOINT_SECONDS if checkpoints else float("inf")
        self._pool = ThreadPoolExecutor(self.hardware.slots, "qlucb")
        self._stopping = threading.Event()
        self._idle = queue.SimpleQueue[engine.Player]()
        for each in itertools.islice(itertools.cycle(engine.devices(device)), self.hardware.slots):
            self._idle.put(engine.Player(each))

    def slots(self) -> int:
        return self.hardware.slots

    def submit(self, task: Task, progress: Progress) -> Future[engine.Outcome]:
        return self._pool.submit(self._work, task, progress)

    def memory_needed(self, task: Task) -> int:
        return engine.Player(engine.devices(self._device)[0]).memory_needed(task.job)

    def stop(self) -> None:
        self._stopping.set()
        self._pool.shutdown(wait=False)
        engine.release_memory()

    def _work(self, task: Task, progress: Progress) -> engine.Outcome:
        deadline = time.monotonic() + self._seconds
        before = task.job.episode

        def go_on(reached: int, latest: engine.Arrays) -> bool:
            nonlocal before
            progress(Advance(task.runs, task.steps(reached - before), reached, latest))
            before = reached
            return not self._stopping.is_set() and time.monotonic() < deadline

        player = self._idle.get()
        try:
            return player.play(task.job, go_on)
        finally:
            self._idle.put(player)


class RemoteRunner:
    """Sends each task whole and gets its results back, so workers need no shared disk."""

    patience = 0.0

    def __init__(self, device: engine.DeviceChoice, executor: Executor | DaskClient) -> None:
        if device is not None:
            one_of("device for an executor", device, ("cpu", "gpu"))
        self._device = device
        self._client = executor if isinstance(executor, DaskClient) else None
        self._executor: Any = self._client.get_executor(pure=False) if self._client else executor
        if not isinstance(self._executor, Executor):
            raise ValueError(f"executor must be a Dask client or an Executor, got {executor!r:.80}")
        context = getattr(executor, "_mp_context", None)
        if context is not None and context.get_start_method() == "fork":
            raise ValueError(
                "JAX can deadlock in a forked process: give the executor "
                'mp_context=multiprocessing.get_context("spawn")'
            )
        surveyed: engine.Hardware = self._executor.submit(engine.survey, device).result()
        self.hardware = surveyed._replace(slots=self.slots())

    def slots(self) -> int:
        """A cluster can grow while the sweep runs."""
        if self._client:
            return max(1, int(sum(self._client.nthreads().values())))
        return int(getattr(self._executor, "_max_workers", _UNKNOWN_WORKERS))

    def submit(self, task: Task, progress: Progress) -> Future[engine.Outcome]:
        from qlucb_jax.sweep.execute import worker  # it needs cloudpickle

        def report(done: Future[engine.Outcome]) -> None:
            with contextlib.suppress(Exception):  # whoever reads the result raises it
                outcome = done.result()
                steps = task.steps(outcome.reached - task.job.episode)
                progress(Advance(task.runs, steps, outcome.reached, outcome.latest))

        future: Future[engine.Outcome] = self._executor.submit(
            worker.work_remotely, worker.pack(task), self._device, REMOTE_SECONDS
        )
        future.add_done_callback(lambda done: None if done.cancelled() else report(done))
        return future

    def memory_needed(self, task: Task) -> int:
        from qlucb_jax.sweep.execute import worker

        packed = worker.pack(task)
        return int(self._executor.submit(worker.memory_needed, packed, self._device).result())

    def stop(self) -> None:
        """The executor is the caller's to close."""
