"""Count the kernels that an episode launches on an H100. It needs `jax[cuda13]`, but no GPU."""

import os
import re
from typing import NamedTuple

os.environ["JAX_PLATFORMS"] = "cpu"

import numpy as np
from bench.peers import mdps_of
from bench.timing import header, row
from bench.workloads import WORKLOADS
from jax.experimental import topologies

import qlucb_jax as ql
from qlucb_jax._precision import own_settings
from qlucb_jax.engine import Hardware
from qlucb_jax.engine.program import Program
from qlucb_jax.sweep.execute import tasks
from qlucb_jax.sweep.plan import experiment

H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048 core_count: 132
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 registers_per_core_limit: 65536 registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  fpus_per_core: 128 clock_rate_ghz: 1.98 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  device_memory_size: 84978434048 cuda_compute_capability { major: 9 }
}
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
"""


def compiled(workload, agent=None, **options):
    """The tile and the optimised program that `ql.run` would use."""
    device = topologies.get_topology_desc(
        "h100", "cuda", target_config=H100, topology="1x1x1"
    ).devices[0]
    agent = agent or ql.agents.UCBHoeffding(workload.c1)
    planned = experiment.define(
        agent, mdps_of(workload), episodes=10**5, seeds=workload.seeds, **options
    )
    (batch,) = tasks.batches(planned, Hardware("gpu", "H100", 1, 60e9, 60e9))
    job = next(tasks.tasks(planned, batch, np.zeros(planned.outline.runs, int), dict)).job
    with own_settings():
        return job.shape.tile, Program(job.shape, job.inputs, device).compiled.as_text()


class Episodes(NamedTuple):
    """What a whole block of episodes does, with its loops multiplied out."""

    launches: int
    waits: int  # loops of unknown length, each round of which waits on the host
    copies: int  # in each episode, of a table that has an entry for each step, state and run


def whole_block(text, tile):
    bodies = dict(re.findall(r"^%(\S+) \(.*?\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL))
    table = tile.problem.horizon * tile.problem.num_states * tile.runs

    def loops(name):
        for body, rest in re.findall(r" while\(.*?body=%([^,\s]+)(.*)", bodies[name]):
            trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
            yield body, trips and int(trips[1])

    def count(name):
        copied = re.findall(r"%(?:wrapped_)?copy[\w.]* = \w+\[([\d,]+)\]", bodies[name])
        found = np.array(
            [
                len(re.findall(r" (?:fusion|copy|custom-call)\(", bodies[name])),
                0,
                sum(np.prod(list(map(int, shape.split(",")))) >= table for shape in copied),
            ]
        )
        for body, trips in loops(name):
            found += trips * count(body) if trips else count(body) + np.array([0, 1, 0])
        return found

    def scatters(name):
        return "/scatter" in bodies[name]

    ((block, episode),) = [
        (name, body)
        for name in bodies
        for body, trips in loops(name)
        if trips == tile.block and scatters(body)
    ]
    launches, waits, _ = count(block).tolist()
    return Episodes(launches, waits, copies=int(count(episode)[2]))


if __name__ == "__main__":
    header(
        "A block of episodes", "Workload", "Block", "Launches an episode", "Waits", "Table copies"
    )
    cases = {name: (workload, None) for name, workload in WORKLOADS.items()}
    for name in ("EpsilonGreedy", "UCBVI", "PSRL"):
        cases[f"river, {name}"] = WORKLOADS["river"], getattr(ql.agents, name)()
    cases["river, Doubling"] = WORKLOADS["river"], ql.agents.Doubling(ql.agents.UCBHoeffding())
    for name, (workload, agent) in cases.items():
        tile, text = compiled(workload, agent)
        found = whole_block(text, tile)
        row(name, tile.block, found.launches / tile.block, found.waits, found.copies)
