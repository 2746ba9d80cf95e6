"""The entry point: run an experiment to its end."""

import contextlib
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import xarray as xr

from qlucb_jax.sweep import tasks
from qlucb_jax.sweep.experiment import Experiment, define
from qlucb_jax.sweep.interrupts import deferred_ctrl_c
from qlucb_jax.sweep.results import Piece, Results
from qlucb_jax.sweep.runners import LocalRunner, Progress, RemoteRunner
from qlucb_jax.sweep.store import Keeper, Store
from qlucb_jax.sweep.worker import Task


def run(
    agents: Any,
    mdps: Any,
    *,
    episodes: int,
    seeds: Any,
    measure: Any = ("regret",),
    record: Any = None,
    start: Any = None,
    out: str | os.PathLike[str] | None = None,
    executor: Any = None,
    device: Any = None,
    progress: bool | None = None,
    shard: tuple[int, int] | None = None,
) -> xr.Dataset:
    """Run every agent on every MDP with every seed.

    Args:
        agents: An agent, a list, a dict from label to agent, or a function from an MDP to one of
            those. The items of a list or dict may also be functions of the MDP.
        mdps: An MDP, a list, or a dict from label to MDP.
        episodes: The length of each run, K.
        seeds: A count N, for seeds 0 to N − 1, or a sequence of integers in [0, 2³²).
        measure: What to keep: names such as "regret", "tables" or "proof", or your own `Measure`.
        record: The episodes at which to keep it: a count, a sequence or "all". By default about
            200, which suit both linear and log axes. The last is always kept.
        start: In place of the MDP's start: "adversarial", a sequence of states that repeats, or a
            function from a `StartView` to a state.
        out: A folder for results and checkpoints. The same call resumes from it.
        executor: A Dask client or a `concurrent.futures.Executor`. By default, this machine.
        device: "cpu", "gpu" or one JAX device. By default, all those of the best kind.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
        shard: (i, n) runs only part i of n, into its own folder within `out`, for `combine`.

    Returns:
        A Dataset with the dimensions (agent, mdp, seed, episode).
    """
    experiment = define(
        agents,
        mdps,
        episodes=episodes,
        seeds=seeds,
        measure=measure,
        record=record,
        start=start,
        shard=shard,
    )
    outline = experiment.outline
    if outline.keeps_state and out is None:
        raise ValueError('measure "state" keeps the runs in a folder: pass out=')
    outline.require_room(copies=1 if out is None else 2)
    runner = (
        LocalRunner(device, out is not None) if executor is None else RemoteRunner(device, executor)
    )
    outline.frame.attrs["device"] = runner.hardware.name
    batches, results = tasks.batches(experiment, runner.hardware), Results(outline)

    with Keeper(results) if out is None else Store(out, results) as keeper:
        reached = keeper.reached.copy()
        queues = (tasks.tasks(experiment, batch, reached, keeper.state_of) for batch in batches)
        with _progress_bar(experiment, reached, progress) as advance_bar, deferred_ctrl_c() as poll:
            _work_through(itertools.chain.from_iterable(queues), runner, keeper, advance_bar, poll)
        return keeper.finish()


def _work_through(
    queue: Iterator[Task],
    runner: LocalRunner | RemoteRunner,
    keeper: Keeper,
    progress: Progress,
    poll: Callable[[], None],
) -> None:
    """Keep every slot busy, with few enough tasks in hand that memory does not follow the sweep."""
    running: dict[Future[Piece], Task] = {}
    try:
        while True:
            for task in itertools.islice(queue, max(0, 2 * runner.slots() - len(running))):
                running[runner.submit(task, progress)] = task
            if not running:
                return
            for future in wait(running, 0.1, FIRST_COMPLETED).done:
                task, piece = running.pop(future), future.result()
                keeper.add(piece)
                if piece.reached < task.record[-1]:
                    task = task._replace(episode=piece.reached, state=piece.state)
                    running[runner.submit(task, progress)] = task
            keeper.tick()
            poll()
    finally:
        started = [future for future in running if not future.cancel()]
        runner.stop()
        for future in wait(started, runner.patience).done:
            if future.exception() is None:
                keeper.add(future.result())


@contextlib.contextmanager
def _progress_bar(experiment: Experiment, reached: Any, show: bool | None) -> Iterator[Progress]:
    with warnings.catch_warnings(action="ignore"):  # without ipywidgets, a notebook gets text
        from tqdm.auto import tqdm

    if show is None:
        show, delay = sys.stderr.isatty() or "ipykernel" in sys.modules, 1.0
    else:
        delay = 0.0
    horizons = experiment.outline.frame["H"].values
    done = float(reached.reshape(experiment.outline.shape).sum((0, 2), dtype=float) @ horizons)
    with tqdm(
        total=experiment.steps,
        initial=done,
        unit=" steps",
        unit_scale=True,
        disable=not show,
        delay=delay,
    ) as bar:

        def advance(task: Task, episodes: int) -> None:
            with bar.get_lock():
                bar.update(episodes * len(task.runs) * task.shape.tile.problem.horizon)

        yield advance
