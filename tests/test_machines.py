"""Containers, odd devices, and later versions of JAX."""

import gc
import os
import threading
import weakref
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import qlucb_jax as ql
from qlucb_jax import _machine, engine, sampling
from qlucb_jax._recent import Recent
from qlucb_jax.engine import program, xla

AGENT = ql.agents.UCBHoeffding(0.01)
MDP = ql.mdps.river_swim(4, 5)


def run(**changes):
    return ql.run(**{"agents": AGENT, "mdps": MDP, "episodes": 300, "seeds": 6} | changes)


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Put the process in these cgroups, on a host of 128 cores."""

    def enter(memberships, files):
        for name, text in (files | {"self": memberships}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        _machine.memory.cache_clear()

    monkeypatch.setattr(_machine, "MEMBERSHIPS", tmp_path / "self")
    monkeypatch.setattr(_machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(128)), raising=False)
    yield enter
    _machine.memory.cache_clear()


VERSION_2 = {
    "job/memory.max": 10**9,
    "job/cpu.max": "250000 100000",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
}
VERSION_1 = {
    "memory/job/memory.limit_in_bytes": 10**9,
    "memory/job/step/memory.limit_in_bytes": 2**63 - 4096,
    "cpu/cpu.cfs_quota_us": 250_000,
    "cpu/cpu.cfs_period_us": 100_000,
    "cpu/job/cpu.cfs_quota_us": -1,
    "cpu/job/cpu.cfs_period_us": 100_000,
}


@pytest.mark.parametrize(
    ("memberships", "files"),
    [("0::/job/step", VERSION_2), ("4:memory:/job/step\n2:cpu,cpuacct:/job\n0::/", VERSION_1)],
)
def test_the_limits_of_nested_cgroups_apply(container, memberships, files):
    container(memberships, files)
    assert (_machine.memory(), _machine.cores()) == (10**9, 3)


def test_runs_that_fit_only_one_at_a_time_take_turns(container, monkeypatch):
    container("0::/", {"memory.max": 12 * 10**6})
    at_once = threading.BoundedSemaphore(1)
    play = engine.Player.play

    def alone(*arguments):
        assert at_once.acquire(blocking=False)
        outcome = play(*arguments)
        at_once.release()
        return outcome

    monkeypatch.setattr(engine.Player, "play", alone)
    options = {"agents": ql.agents.UCBMQ(), "episodes": 2, "seeds": 4}
    assert run(mdps=ql.mdps.garnet(100, 4, 3, horizon=8), **options).regret.notnull().all()
    with pytest.raises(ValueError, match="memory"):
        run(mdps=ql.mdps.garnet(200, 4, 3, horizon=8), **options)


def test_a_gpu_that_keeps_no_memory_statistics(monkeypatch):
    gpu = SimpleNamespace(platform="gpu", device_kind="mock", memory_stats=lambda: None)
    monkeypatch.setattr(jax, "local_devices", lambda **_: [gpu])
    assert 0 < engine.survey(None).memory < np.inf


def test_a_gpus_tile_shrinks_until_its_compiled_program_fits(monkeypatch):
    memory = 2e6
    monkeypatch.setattr(
        engine, "survey", lambda _: engine.Hardware("gpu", "any", 1, memory, memory)
    )
    measured = []
    size = program.Program.bytes
    monkeypatch.setattr(
        program.Program, "bytes", lambda self: measured.append(16 * size(self)) or measured[-1]
    )
    assert run(seeds=200, episodes=20, device="cpu").regret.notnull().all()
    assert measured[0] > memory > measured[-1]


def test_a_backend_without_float64_gives_way_to_the_cpu(monkeypatch):
    expected = run(device="cpu")
    cpus = jax.local_devices(backend="cpu")
    metal = [SimpleNamespace(platform="METAL")]
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: cpus if backend else metal)
    monkeypatch.setattr(jax, "default_backend", lambda: "METAL")
    assert run().identical(expected)


def test_a_rejected_compiler_option_costs_only_speed(monkeypatch):
    expected = run()
    options = xla.compiler_options("cpu") | {"xla_option_that_was_removed": 1}
    monkeypatch.setattr(xla, "compiler_options", lambda _: options)
    monkeypatch.setattr(program, "PROGRAMS", Recent(1))
    np.testing.assert_allclose(run().regret, expected.regret, rtol=1e-6)


def test_a_jax_that_moves_the_streams_is_refused(monkeypatch):
    sampling.require_known_streams.cache_clear()
    sample = sampling._sample
    monkeypatch.setattr(sampling, "_sample", lambda: sample())  # not JAX's cached trace
    monkeypatch.setattr(jax.random, "fold_in", lambda key, data: key)
    with pytest.raises(RuntimeError, match="draws other numbers"):
        run()


def test_old_programs_are_let_go(monkeypatch):
    monkeypatch.setattr(program, "PROGRAMS", Recent(1))
    run()
    first = weakref.ref(*program.PROGRAMS.kept.values())
    run(seeds=2)
    gc.collect()
    assert first() is None
