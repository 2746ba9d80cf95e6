"""Work through the tasks."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

import numpy as np
from numpy.typing import NDArray

from qlucb_jax import engine
from qlucb_jax.sweep.execute.interrupts import deferred_interrupts
from qlucb_jax.sweep.execute.runners import Progress, Runner
from qlucb_jax.sweep.execute.tasks import Task
from qlucb_jax.sweep.plan.outline import Outline


def work_through(
    queue: Iterator[Task],
    runner: Runner,
    outline: Outline,
    *,
    keep: Callable[[NDArray[np.intp], engine.Outcome], None],
    tick: Callable[[], None],
    progress: Progress,
    is_saved: bool,
) -> None:
    """Keep every slot busy, with few enough tasks in hand that memory does not follow the sweep.

    `keep` gets each outcome and its runs, even after an error, and `tick` is called often.
    `is_saved` says that what is kept outlives the process.
    """
    running: dict[Future[engine.Outcome], Task] = {}
    waiting = next(queue, None)
    with deferred_interrupts(sigterm_too=is_saved) as poll:
        try:
            while running or waiting:
                room = 2 * runner.slots() - sum(map(_weight, running.values()))
                while waiting and (_weight(waiting) <= room or not running):
                    running[runner.submit(waiting, progress)] = waiting
                    room -= _weight(waiting)
                    waiting = next(queue, None)
                for future in wait(running, 0.1, FIRST_COMPLETED).done:
                    task = running.pop(future)
                    outcome = _outcome(future, task, outline)
                    keep(task.runs, outcome)
                    if outcome.reached < outline.episodes:
                        task = task.after(outcome)
                        running[runner.submit(task, progress)] = task
                tick()
                poll()
        finally:
            started = [future for future in running if not future.cancel()]
            runner.stop()
            for future in wait(started, runner.patience).done:
                if future.exception() is None:
                    keep(running[future].runs, future.result())


def _weight(task: Task) -> int:
    """A slot has room for one small task at work and one that waits, or for part of a large one."""
    slots = task.job.shape.slots
    return 1 if slots == 1 else 2 * slots


def _outcome(future: Future[engine.Outcome], task: Task, outline: Outline) -> engine.Outcome:
    try:
        return future.result()
    except engine.FaultError as error:
        position, fault = error.args
        run = outline.select(task.runs[position])
        agent, mdp, seed = (run[axis].item() for axis in ("agent", "mdp", "seed"))
        raise ValueError(
            f"the agent {agent!r} went wrong on the MDP {mdp!r} with seed {seed}: {fault}"
        ) from None
