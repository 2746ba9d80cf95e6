"""Executors and shards give the numbers of one local call."""

import numpy as np
import pytest
import xarray as xr

import qlucb_jax as ql

AGENTS, MDPS = (
    ql.grid(ql.agents.UCBHoeffding, c1=[0.01, 0.02]),
    ql.mdps.garnet(4, 2, 2, horizon=4, count=3),
)


def run(**changes):
    return ql.run(**{"agents": AGENTS, "mdps": MDPS, "episodes": 50, "seeds": 5} | changes)


def assert_same_results(one, other):
    """XLA fuses a float32 product and sum for some tile widths only, which moves the last bit."""
    xr.testing.assert_allclose(one, other, rtol=1e-6, atol=0)
    xr.testing.assert_identical(one.copy(data={"regret": other.regret}), other)


@pytest.mark.slow
def test_dask_a_killed_worker_a_process_pool_and_an_agent_in_main(python, tmp_path):
    python(
        """
        import multiprocessing, os, signal, subprocess, sys, threading, time
        from concurrent.futures import ProcessPoolExecutor
        from dataclasses import dataclass
        import distributed, xarray as xr, qlucb_jax as ql

        def main():
            @dataclass(frozen=True)
            class Mine(ql.agents.UCBHoeffding):
                def bonus(self, t, problem):
                    return self.c1 / t**0.5

            def run(**options):
                return ql.run(Mine(1.0), ql.mdps.river_swim(), episodes=4000, seeds=2048, **options)

            local = run(out=sys.argv[1])
            cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
            with distributed.Client(**cluster, dashboard_address=None) as client:
                def kill_a_busy_worker():
                    busy = []
                    while not busy:
                        busy = [w for w, t in client.processing().items() if "work_" in str(t)]
                        time.sleep(0.01)
                    os.kill(pids[busy[0]], signal.SIGKILL)

                pids = client.run(os.getpid)
                threading.Thread(target=kill_a_busy_worker, daemon=True).start()
                xr.testing.assert_identical(run(executor=client), local)
                assert not set(pids.values()) <= set(client.run(os.getpid).values())
                command = "-m qlucb_jax run --mdp chain --episodes 5 --seeds 2 --scheduler".split()
                subprocess.run([sys.executable, *command, client.scheduler.address], check=True)
            with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
                xr.testing.assert_identical(run(executor=pool), local)
            xr.testing.assert_identical(run(out=sys.argv[1]), local)

        if __name__ == "__main__":
            main()
        """,
        tmp_path / "out",
    )


@pytest.mark.parametrize(("seeds", "numbers"), [(5, (0, 1, 2)), (1, (1, 2, 3))])
def test_shards_join_into_the_whole(tmp_path, seeds, numbers):
    shards = [run(seeds=seeds, out=tmp_path, shard=(i, 3)) for i in numbers]
    whole = run(seeds=seeds)
    for joined in (ql.combine(shards[::-1]), ql.combine(tmp_path.iterdir()), ql.load(tmp_path)):
        assert_same_results(joined, whole)
    with pytest.raises(ValueError, match="missing"):
        ql.combine(shards[:2])
    with pytest.raises(ValueError, match="overlap"):
        ql.combine([*shards, shards[0]])
    with pytest.raises(ValueError, match="different experiments"):
        ql.combine([*shards[:2], run(seeds=seeds, agents=AGENTS[0], shard=(numbers[2], 3))])


def test_shards_grow_and_do_not_mix_with_other_layouts(tmp_path):
    for seeds in (4, 9):
        for i in range(2):
            run(seeds=seeds, out=tmp_path / "shards", shard=(i, 2))
    assert_same_results(ql.load(tmp_path / "shards"), run(seeds=9, out=tmp_path / "whole"))
    for out, shard in (("shards", (0, 3)), ("shards", None), ("whole", (0, 2))):
        with pytest.raises(ValueError, match="another experiment"):
            run(seeds=9, out=tmp_path / out, shard=shard)


def test_results_of_different_start_functions_do_not_join():
    with pytest.raises(ValueError, match="different code"):
        ql.combine([run(seeds=[i], start=lambda view, i=i: i) for i in range(2)])


def test_separate_results_join_along_one_axis():
    ours, theirs = run(), run(agents=ql.agents.OptQL())
    joined = ql.combine([ours, theirs])
    np.testing.assert_array_equal(joined.c1, [0.01, 0.02, np.nan])
    np.testing.assert_array_equal(joined.regret[2], theirs.regret[0])
    assert ql.combine([ours, run(seeds=range(5, 10))]).sizes["seed"] == 10
    with pytest.raises(ValueError, match="seed 4 appears twice"):
        ql.combine([ours, run(seeds=range(4, 9))])
    with pytest.raises(ValueError, match="gaps"):
        ql.combine([ours, theirs.isel(seed=[0])])
    renamed = dict(zip(ours.mdp.values, MDPS[::-1], strict=True))
    with pytest.raises(ValueError, match="different things"):
        ql.combine([ours, run(mdps=renamed, seeds=range(5, 10))])
