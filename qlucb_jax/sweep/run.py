"""The entry point: run an experiment to its end."""

import itertools
import os
from concurrent.futures import Executor

import xarray as xr

from qlucb_jax.engine import DeviceChoice
from qlucb_jax.measures.registry import MeasureChoice
from qlucb_jax.record import RecordChoice
from qlucb_jax.starts import StartChoice
from qlucb_jax.sweep.execute import tasks
from qlucb_jax.sweep.execute.progress import progress_bar
from qlucb_jax.sweep.execute.runners import DaskClient, LocalRunner, RemoteRunner, Runner
from qlucb_jax.sweep.execute.schedule import work_through
from qlucb_jax.sweep.plan.arguments import AgentChoice, MDPChoice, SeedChoice
from qlucb_jax.sweep.plan.experiment import define
from qlucb_jax.sweep.store.folder import Folder
from qlucb_jax.sweep.store.keeper import Keeper


def run(
    agents: AgentChoice,
    mdps: MDPChoice,
    *,
    episodes: int,
    seeds: SeedChoice,
    measure: MeasureChoice = ("regret",),
    record: RecordChoice = None,
    start: StartChoice = None,
    out: str | os.PathLike[str] | None = None,
    executor: Executor | DaskClient | None = None,
    device: DeviceChoice = None,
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
        progress: Whether to show a bar, with the episode reached and the regret so far. By
            default, only in a terminal or a notebook.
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
    runner: Runner
    if executor is None:
        runner = LocalRunner(device, checkpoints=out is not None)
    else:
        runner = RemoteRunner(device, executor)
    batches = tasks.batches(experiment, runner.hardware)

    name = runner.hardware.name
    with Keeper(outline, name) if out is None else Folder(out, outline, name) as keeper:
        reached = keeper.reached()
        fitted = (
            tasks.fitted(experiment, batch, runner.hardware, runner.memory_needed)
            for batch in batches
            if (reached.reshape(-1, len(outline.seeds))[batch.numbers] < outline.episodes).any()
        )
        queue = itertools.chain.from_iterable(
            tasks.tasks(experiment, batch, reached, keeper.state_of) for batch in fitted
        )
        with progress_bar(outline, reached, progress) as bar:
            work_through(
                queue,
                runner,
                outline,
                keep=keeper.keep,
                tick=keeper.tick,
                progress=bar,
                is_saved=out is not None,
            )
        return keeper.finish()
