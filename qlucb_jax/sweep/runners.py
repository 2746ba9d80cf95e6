"""Where tasks run: on this machine's devices, or through an executor."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from qlucb_jax._checks import one_of
from qlucb_jax.sweep import hardware, worker
from qlucb_jax.sweep.results import Piece
from qlucb_jax.sweep.worker import Task

CHECKPOINT_SECONDS = 30.0  # between the checkpoints of a long local tile
REMOTE_SECONDS = 10.0  # the same for a remote one, which reports progress only then
_UNKNOWN_WORKERS = 64

Progress = Callable[[Task, int], None]  # a task, and the episodes that it has just played


class LocalRunner:
    """One thread for each core or accelerator. JAX releases the GIL while a tile runs."""

    patience = 0.6  # seconds for running tiles to hand back their state after an interruption

    def __init__(self, device: Any, checkpoints: bool) -> None:
        self.hardware = hardware.survey(device)
        self._seconds = CHECKPOINT_SECONDS if checkpoints else float("inf")
        self._pool = ThreadPoolExecutor(self.hardware.slots, "qlucb")
        self._stopping, self._free = threading.Event(), queue.SimpleQueue[Any]()
        for each in itertools.islice(
            itertools.cycle(hardware.devices(device)), self.hardware.slots
        ):
            self._free.put(each)

    def slots(self) -> int:
        return self.hardware.slots

    def submit(self, task: Task, progress: Progress) -> Future[Piece]:
        def go_on(played: int) -> bool:
            progress(task, played)
            return not self._stopping.is_set()

        def work() -> Piece:
            device = self._free.get()
            try:
                return worker.work(task, device, self._seconds, go_on)
            finally:
                self._free.put(device)

        return self._pool.submit(work)

    def stop(self) -> None:
        self._stopping.set()
        self._pool.shutdown(wait=False)


class RemoteRunner:
    """Sends each task whole and gets its results back, so workers need no shared disk."""

    patience = 0.0

    def __init__(self, device: Any, executor: Any) -> None:
        if device is not None:
            one_of("device for an executor", device, ("cpu", "gpu"))
        self._device, self._client = device, executor if hasattr(executor, "get_executor") else None
        self._executor = self._client.get_executor(pure=False) if self._client else executor
        if not isinstance(self._executor, Executor):
            raise ValueError(f"executor must be a Dask client or an Executor, got {executor!r:.80}")
        context = getattr(executor, "_mp_context", None)
        if context is not None and context.get_start_method() == "fork":
            raise ValueError(
                "JAX can deadlock in a forked process: give the executor "
                'mp_context=multiprocessing.get_context("spawn")'
            )
        surveyed = self._executor.submit(hardware.survey, device).result()
        self.hardware = surveyed._replace(slots=self.slots())

    def slots(self) -> int:
        """A cluster can grow while the sweep runs."""
        if self._client:
            return max(1, int(sum(self._client.nthreads().values())))
        return int(getattr(self._executor, "_max_workers", _UNKNOWN_WORKERS))

    def submit(self, task: Task, progress: Progress) -> Future[Piece]:
        def report(done: Future[Piece]) -> None:
            with contextlib.suppress(Exception):  # whoever reads the result raises it
                progress(task, done.result().reached - task.episode)

        future: Future[Piece] = self._executor.submit(
            worker.work_remotely, worker.pack(task), self._device, REMOTE_SECONDS
        )
        future.add_done_callback(lambda done: None if done.cancelled() else report(done))
        return future

    def stop(self) -> None:
        """The executor is the caller's to close."""
