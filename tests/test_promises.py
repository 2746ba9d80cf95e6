"""What a run may and may not depend on."""

import re

import chex
import jax
import numpy as np
import optax
import pytest
import xarray as xr

import qlucb_jax as ql
from qlucb_jax import agents, engine

RIVER, AGENT = ql.mdps.river_swim(), agents.UCBHoeffding(0.002, planned_episodes=400)


def assert_same_runs(one, other):
    np.testing.assert_allclose(one, other, rtol=1e-6)


@pytest.fixture(scope="module")
def batch():
    regret = ql.run(AGENT, RIVER, episodes=400, seeds=1000).regret[0, 0]
    assert len(np.unique(regret[:, -1])) > 990
    return regret


def test_a_seed_alone_equals_that_seed_in_a_batch(batch):
    assert_same_runs(
        ql.run(AGENT, RIVER, episodes=400, seeds=[7]).regret[0, 0, 0], batch.sel(seed=7)
    )


def test_a_run_ignores_its_company_and_what_is_kept(batch):
    mdps = {
        "wide": ql.mdps.garnet(6, 2, 4, horizon=20),
        "renamed": RIVER,
        "other": ql.mdps.chain(3, 2),
    }
    company = {"first": agents.UCBHoeffding(0.1), "ours": AGENT, "last": agents.OptQL()}
    results = ql.run(
        company,
        mdps,
        episodes=150,
        seeds=[2**32 - 1, 9, 7],
        record=[40],
        measure=["tables", "regret"],
    )
    found = results.regret.sel(agent="ours", mdp="renamed", seed=[7, 9])
    assert_same_runs(found, batch.sel(seed=[7, 9], episode=[40, 150]))
    assert np.isnan(results.q.sel(mdp="other", step=2)).all()
    assert (results.visits.sel(mdp="other", state=3) == -1).all()


def test_the_tiles_of_a_gpu_give_the_same_runs_on_any_device(batch, monkeypatch):
    monkeypatch.setattr(engine, "survey", lambda _: engine.Hardware("gpu", "any", 1, 8e9, 8e9))
    found = ql.run(AGENT, RIVER, episodes=400, seeds=1000, record=[40, 150]).regret[0, 0]
    assert_same_runs(found, batch.sel(episode=[40, 150, 400]))


def test_simulate_repeats_run_under_the_callers_jit_and_vmap(batch, x64, compilations):
    @jax.jit
    def final_regret(c1s, mdps, seeds):
        def one(c1, mdp, seed):
            return ql.simulate(agents.UCBHoeffding(c1), mdp, ql.key(seed), 400).measures["regret"][
                -1
            ]

        over_seeds = jax.vmap(one, (None, None, 0))
        return jax.vmap(jax.vmap(over_seeds, (None, 0, None)), (0, None, None))(c1s, mdps, seeds)

    mdps = ql.mdps.stack([ql.mdps.random(6, 2, horizon=20, stationary=False), RIVER])
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        found = final_regret(np.array([0.1, 0.002]), mdps, np.arange(5))
        again = final_regret(np.array([0.002, 0.3]), mdps, np.arange(5))
    assert len(compilations) == 1
    assert_same_runs(found[1, 1], batch[:5, -1])
    assert_same_runs(again[0], found[1])


def test_simulate_under_a_vmap_over_starts_or_a_closure(x64):
    mdp, starts = ql.mdps.river_swim(4, 5), np.array([0, 3])

    def regret(start):
        return ql.simulate(AGENT, mdp, ql.key(0), 50, start=start).measures["regret"]

    expected = [regret(start) for start in starts]
    assert_same_runs(jax.vmap(regret)(starts), expected)
    assert_same_runs(jax.vmap(lambda start: regret(lambda view: start))(starts), expected)


def test_simulate_returns_the_agents_state(x64):
    state, measures = ql.simulate(AGENT, RIVER, jax.random.key(3), 50, measure="tables")
    chex.assert_shape([state.q, state.v, state.policy], [(20, 6, 2), (21, 6), (20, 6)])
    chex.assert_type([state.q, state.v], np.float64)
    np.testing.assert_array_equal(state.policy, measures["q"].argmax(-1))
    assert state.visits.sum() == 50 * 20


def test_simulate_asks_for_64_bit_mode():
    with pytest.raises(ValueError, match="64-bit mode"):
        ql.simulate(AGENT, RIVER, ql.key(0), 10)


def test_doubling_does_not_know_the_number_of_episodes():
    short, long = (
        ql.run(
            agents.Doubling(agents.UCBHoeffding(0.002)), RIVER, episodes=k, seeds=4, record="all"
        ).regret
        for k in (100, 700)
    )
    xr.testing.assert_equal(short, long[..., :100])


def test_one_compilation_for_each_class_and_shape(compilations):
    def sweep(c1s, seed):
        mdps = [*ql.mdps.garnet(7, 3, 2, horizon=9, count=300, seed=seed), ql.mdps.river_swim(3, 9)]
        return ql.run(ql.grid(agents.UCBHoeffding, c1=c1s), mdps, episodes=20, seeds=5)

    sweep([0.1, 0.2], 0)
    assert len(compilations) == 2 * jax.local_device_count()
    sweep([1, 0.003], 1)
    assert len(compilations) == 2 * jax.local_device_count()


def test_an_equal_schedule_built_twice_compiles_once(compilations):
    for _ in range(2):
        ql.run(
            agents.UCBHoeffding(step_size=optax.constant_schedule(0.31)), RIVER, episodes=5, seeds=1
        )
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "agent", [AGENT, agents.UCBBernstein(), agents.Doubling(agents.UCBHoeffding())]
)
def test_the_episode_loop_copies_no_table(agent):
    ql.run(agent, ql.mdps.garnet(23, 3, 2, horizon=11), episodes=3, seeds=130, device="cpu")
    (_, tile, *_), program = list(engine.PROGRAMS.kept.items())[-1]
    shapes = f"11,23,{tile.runs},3|{11 * 23 * tile.runs * 3}"
    loops = [
        part
        for part in program.compiled.as_text().split("\n\n")
        if re.search(r" fusion\(.*scatter|scatter.* fusion\(", part)
    ]
    assert any(re.search(rf"f64\[({shapes})\]", loop) for loop in loops)
    assert not any(re.search(rf"\[({shapes})\]\S* copy\(", loop) for loop in loops)


def test_the_package_leaves_jax_alone_and_needs_few_libraries(python):
    python("""
        import sys
        sys.modules.update(dict.fromkeys(["matplotlib", "h5py", "typer", "pydantic", "filelock"]))
        import jax
        before = dict(jax.config.values)
        import qlucb_jax as ql
        assert not jax._src.xla_bridge.backends_are_initialized()
        assert not {"xarray", "pandas", "chex", "optax"} & set(sys.modules)
        ql.run(ql.agents.UCBHoeffding(), ql.mdps.river_swim(), episodes=3, seeds=2)
        assert {name: jax.config.values[name] for name in before} == before
        assert jax.numpy.ones(1).dtype == "float32"
    """)


def test_every_local_device_is_used(python, batch):
    printed = python(
        """
        import qlucb_jax as ql
        from qlucb_jax.engine import PROGRAMS
        agent, mdp = ql.agents.UCBHoeffding(0.002), ql.mdps.river_swim()
        results = ql.run(agent, mdp, episodes=400, seeds=1000, device="cpu")
        print(len({key[-1] for key in PROGRAMS.kept}), float(results.regret[..., -1].sum()))
        """,
        JAX_NUM_CPU_DEVICES="3",
    )
    assert int(printed.split()[0]) == 3
    assert_same_runs(float(printed.split()[1]), batch[:, -1].sum())
