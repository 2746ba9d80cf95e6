"""`out=`: nothing is lost, nothing is mixed up, and nothing is computed twice."""

import errno
import json
import os
import signal
import subprocess
import sys
import time

import filelock
import numpy as np
import pytest
import xarray as xr

import qlucb_jax as ql
from qlucb_jax import agents
from qlucb_jax.sweep.execute import runners

AGENT, MDP = agents.UCBHoeffding(0.01, planned_episodes=500), ql.mdps.river_swim(4, 5)


def run(out, **changes):
    return ql.run(
        **{"agents": AGENT, "mdps": MDP, "episodes": 300, "seeds": 6, "out": out} | changes
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.lowest
def test_results_come_back_whole_and_open_in_plain_xarray(tmp_path):
    options = {
        "mdps": {"<b>/..": MDP, "=1+1": ql.mdps.chain(3, 2)},
        "measure": ("regret", "tables", "optimism"),
    }
    results = run(tmp_path, **options)
    xr.testing.assert_identical(results, run(None, **options))
    xr.testing.assert_identical(results, ql.load(tmp_path))
    xr.testing.assert_identical(results, ql.load(tmp_path / "results.nc"))
    xr.testing.assert_equal(results, xr.load_dataset(tmp_path / "results.nc"))


def test_only_new_runs_are_computed(tmp_path, played):
    run(tmp_path)
    run(tmp_path)
    assert sum(played) == 6 * 300
    more = {
        "agents": [agents.UCBHoeffding(0.1), AGENT],
        "mdps": [ql.mdps.garnet(4, 2, 4, horizon=5), MDP, MDP],
        "seeds": 9,
    }
    results = run(tmp_path, **more)
    assert sum(played) == (2 * 3 * 9 - 6) * 300
    xr.testing.assert_identical(results, run(None, **more))


def test_k_episodes_continued_equal_2k_at_once(tmp_path, played):
    options = {"measure": ("regret", "proof", "tables", "state"), "start": "adversarial"}
    run(tmp_path / "twice", **options)
    continued = run(tmp_path / "twice", episodes=600, seeds=8, **options)
    assert sum(played) == 8 * 600
    xr.testing.assert_allclose(
        continued, run(tmp_path / "once", episodes=600, seeds=8, **options), atol=1e-9, rtol=1e-12
    )
    xr.testing.assert_identical(continued, ql.load(tmp_path / "twice"))


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {"seeds": 5}, "seeds"),
        ({}, {"episodes": 600}, "state"),
        ({}, {"episodes": 200}, "episodes"),
        ({}, {"record": 7}, "record"),
        ({}, {"measure": "reward"}, "measure"),
        ({}, {"start": [1]}, "start"),
        (
            {"agents": {"a": AGENT}},
            {"agents": {"a": agents.UCBHoeffding(0.011, planned_episodes=500)}},
            "agent 'a'",
        ),
        ({"mdps": {"m": MDP}}, {"mdps": {"m": ql.mdps.chain(4, 5)}}, "MDP 'm'"),
        (
            {"agents": agents.UCBHoeffding(), "measure": ("regret", "state")},
            {"episodes": 600},
            "planned_episodes=300",
        ),
    ],
)
def test_another_experiment_is_refused_and_nothing_changes(tmp_path, first, second, reason):
    run(tmp_path, **first)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"another experiment .*{reason}"):
        run(tmp_path, **first | second)
    assert contents(tmp_path) == before


def test_a_users_own_file_is_not_overwritten(tmp_path):
    (tmp_path / "results.nc").write_text("mine")
    with pytest.raises(ValueError, match="would be overwritten"):
        run(tmp_path)
    assert (tmp_path / "results.nc").read_text() == "mine"


def test_a_second_writer_is_refused(tmp_path):
    with (
        filelock.FileLock(tmp_path / ".lock"),
        pytest.raises(ValueError, match="another run is writing"),
    ):
        run(tmp_path)


@pytest.mark.parametrize("pattern", ["parts/*.nc", "experiment.json", "states/*.nc"])
@pytest.mark.filterwarnings("ignore:.*damaged")
def test_damage_is_found_and_repaired(tmp_path, pattern):
    options = {"measure": ("regret", "state")}
    expected = run(tmp_path, **options)
    victim = next(tmp_path.glob(pattern))
    damaged = bytearray(victim.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    victim.write_bytes(damaged)
    if not pattern.startswith("states"):
        with pytest.raises(ValueError, match="damaged"):
            ql.load(tmp_path)
    xr.testing.assert_identical(run(tmp_path, **options), expected)
    xr.testing.assert_identical(ql.load(tmp_path), expected)


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
def test_a_full_disk_or_ctrl_c_leaves_a_folder_that_resumes(
    tmp_path, monkeypatch, eager, played, failure
):
    options, writes, fsync = {"episodes": 100_000, "record": 1000}, iter(range(9)), os.fsync

    def failing(descriptor):
        if next(writes, None) is None:
            raise failure
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        with pytest.raises(type(failure)):
            run(tmp_path, **options)
    with pytest.raises(ValueError, match="only 0 of 6 runs"):
        ql.load(tmp_path)
    partial = ql.load(tmp_path, partial=True)
    assert not partial.finished.any()
    assert np.isnan(partial.regret[..., -1]).all()
    played.clear()
    monkeypatch.setattr(runners, "CHECKPOINT_SECONDS", 30)
    resumed = run(tmp_path, **options)
    assert sum(played) < 6 * 100_000
    xr.testing.assert_identical(resumed, run(None, **options))
    assert not list(tmp_path.glob("states/*"))


SWEEP = """
import sys, jax, qlucb_jax as ql
from dataclasses import dataclass
from qlucb_jax.engine import pace
from qlucb_jax.sweep.execute import runners
from qlucb_jax.sweep.store import folder as store
jax.config.update("jax_compilation_cache_dir", sys.argv[2])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
runners.CHECKPOINT_SECONDS, store.FLUSH_SECONDS, pace.CALL_SECONDS = 0.1, 0.05, 0.02
agent, mdp = ql.agents.UCBHoeffding(0.002), ql.mdps.river_swim()
ql.run(agent, mdp, episodes=int(sys.argv[3]), seeds=2048, record=20, out=sys.argv[1])
"""


def start_sweep(tmp_path, episodes):
    """Start the sweep, and return once it has written something new."""
    out = tmp_path / "out"
    before = set(out.glob("*/*.nc"))
    process = subprocess.Popen(
        [sys.executable, "-c", SWEEP, out, tmp_path / "cache", str(episodes)],
        stderr=subprocess.DEVNULL,
    )
    while set(out.glob("*/*.nc")) <= before and process.poll() is None:
        time.sleep(0.005)
    return process


@pytest.mark.slow
def test_twenty_kills_change_nothing(tmp_path):
    for delay in np.random.default_rng(0).uniform(0, 0.15, 20):
        process = start_sweep(tmp_path, 40_000)
        time.sleep(delay)
        process.kill()
        assert process.wait() != 0
    options = {
        "agents": agents.UCBHoeffding(0.002),
        "mdps": ql.mdps.river_swim(),
        "episodes": 40_000,
        "record": 20,
    }
    xr.testing.assert_identical(
        run(tmp_path / "out", seeds=2048, **options), run(None, seeds=2048, **options)
    )


@pytest.mark.skipif(os.name == "nt", reason="no SIGINT")
@pytest.mark.slow
def test_sigterm_saves_the_work_under_way(python, tmp_path):
    source = """
        import os, signal, sys, qlucb_jax as ql
        from qlucb_jax.sweep.execute import runners

        def after_the_first_call(*arguments, made=runners.Advance):
            runners.Advance = made
            os.kill(os.getpid(), signal.SIGTERM)
            return made(*arguments)

        runners.Advance = after_the_first_call
        runners.LocalRunner.patience = 30
        try:
            ql.run(ql.agents.OptQL(), ql.mdps.chain(), episodes=10**9, seeds=1, out=sys.argv[1])
        except SystemExit as stop:
            print(stop.code, signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
    """
    assert python(source, tmp_path / "out").split() == ["143", "True"]
    assert list(tmp_path.glob("out/states/*.nc"))


def test_ctrl_c_stops_a_sweep_that_would_take_days(tmp_path):
    process = start_sweep(tmp_path, 2 * 10**9)
    process.send_signal(signal.SIGINT)
    try:
        assert process.wait(30) == -signal.SIGINT
    finally:
        process.kill()


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "experiment.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="upgrade"):
        run(tmp_path)
