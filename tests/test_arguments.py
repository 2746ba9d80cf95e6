import io
import sys

import jax
import numpy as np
import pytest

import qlucb_jax as ql
from qlucb_jax import agents
from qlucb_jax.record import recorded_episodes

MDP = ql.mdps.river_swim(3, 4)


def run(**changes):
    return ql.run(
        **{"agents": agents.UCBHoeffding(), "mdps": MDP, "episodes": 10, "seeds": 2} | changes
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episodes": 0}, "episodes"),
        ({"episodes": 2.5}, "episodes"),
        ({"episodes": 2**31}, "episodes .* 2,147,483,647"),
        ({"seeds": [1, 2, 1]}, "seeds repeats 1"),
        ({"seeds": [-1]}, "seeds"),
        ({"seeds": [2**32]}, "seeds"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": 2**32}, "memory"),
        ({"seeds": 10**6, "episodes": 10**6, "record": "all"}, "needs .* TB .* record="),
        ({"measure": "regert"}, "unknown measure 'regert': did you mean 'regret'"),
        ({"measure": "state"}, "out="),
        ({"record": [11]}, "record"),
        ({"record": "every"}, "record"),
        ({"start": "worst"}, "start"),
        ({"start": [3]}, "start"),
        ({"device": "cuda"}, "device"),
        ({"executor": 4}, "executor"),
        ({"shard": (3, 2)}, "shard"),
        ({"agents": agents.UCBHoeffding}, r"write UCBHoeffding\(\)"),
        ({"agents": agents.UCBHoeffding(c1=[0.1, 0.2])}, "ql.grid"),
        ({"agents": []}, "agents is empty"),
        ({"mdps": "river_swim"}, "mdps"),
        ({"agents": agents.PSRL(pooled=True), "mdps": ql.mdps.random(stationary=False)}, "pooled"),
        ({"agents": agents.UCBVI(pooled=True), "episodes": 10**9}, "overflow"),
        (
            {"agents": agents.UCBMQ(), "mdps": ql.mdps.garnet(50_000, horizon=50)},
            "one run's tables",
        ),
    ],
)
def test_bad_arguments_of_run(changes, message):
    with pytest.raises(ValueError, match=message):
        run(**changes)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (agents.UCBHoeffding, "delta", 2),
        (agents.UCBHoeffding, "c1", -1),
        (agents.UCBHoeffding, "c1", float("nan")),
        (agents.UCBHoeffding, "c1", "0.1"),
        (agents.UCBHoeffding, "ties", "last"),
        (agents.UCBHoeffding, "step_size", 0.1),
        (agents.UCBHoeffding, "planned_episodes", 0),
        (agents.EpsilonGreedy, "epsilon", 1.5),
        (agents.UCBVI, "bonus", "hoefding"),
        (agents.UCBVI, "pooled", "no"),
        (agents.RandQL, "ensemble", 0),
        (agents.Doubling, "agent", agents.UCBHoeffding),
    ],
)
def test_bad_hyperparameters(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_asking_for_a_missing_gpu_fails():
    with pytest.raises(ValueError, match="finds none"):
        run(device="gpu")


def test_labels_and_coordinates():
    grid = ql.grid(agents.UCBHoeffding, c1=[0.1, 1], delta=0.2)
    results = run(agents=[*grid, agents.Doubling(agents.UCBHoeffding(0.5))], mdps=[MDP, MDP])
    assert results.regret.dims == ("agent", "mdp", "seed", "episode")
    assert results.agent.values.tolist() == [
        "UCBHoeffding(c1=0.1)",
        "UCBHoeffding(c1=1)",
        "Doubling(UCBHoeffding(c1=0.5))",
    ]
    assert results.mdp.values.tolist() == ["river_swim #1", "river_swim #2"]
    np.testing.assert_array_equal(results.c1, [0.1, 1, 0.5])
    np.testing.assert_array_equal(results.planned_episodes, [10, 10, np.nan])
    np.testing.assert_array_equal(results.guarantee, ["", "regret_bound", ""])
    np.testing.assert_array_equal(results.episode, np.arange(1, 11))
    assert (results.S[0], results.A[0], results.H[0], results.v_star[0]) == (
        3,
        2,
        4,
        ql.solve(MDP).value,
    )


def test_agents_may_depend_on_the_mdp():
    mdps = [MDP, ql.mdps.river_swim(3, 2)]
    results = run(agents=lambda mdp: agents.UCBHoeffding(0.01 / mdp.horizon), mdps=mdps)
    np.testing.assert_array_equal(results.c1, [[0.0025, 0.005]])
    np.testing.assert_array_equal(
        results.regret[:, :1], run(agents=agents.UCBHoeffding(0.0025)).regret
    )


def test_the_default_record_suits_both_axes_and_nests():
    lengths = np.unique(np.geomspace(1, 2**31 - 1, 80).astype(int))
    for i, length in enumerate(lengths):
        record = recorded_episodes(length)
        assert (record[0], record[-1]) == (1, length)
        assert min(length, 100) <= len(record) <= 300
        assert (record[1:] <= 2 * record[:-1]).all()
        for shorter in lengths[:i]:
            assert np.isin(record[record <= shorter], recorded_episodes(shorter)).all()


def test_progress_moves_within_one_tile(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    run(episodes=10_000_000, seeds=1, progress=True, device="cpu")
    shown = {
        part.split("%")[0].strip() for part in sys.stderr.getvalue().split("\r") if "%" in part
    }
    assert "100" in shown
    assert len(shown) > 2
