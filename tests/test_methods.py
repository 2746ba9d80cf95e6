"""Every method of the engine gives the plain run's numbers, on random shapes."""

import dataclasses
import re
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import qlucb_jax as ql
from qlucb_jax import agents, engine, variates
from qlucb_jax.engine import forward
from qlucb_jax.engine.forward import ForwardEvaluator
from qlucb_jax.engine.runs_last import map_runs
from qlucb_jax.mdps import transitions
from qlucb_jax.measures.registry import as_measures
from qlucb_jax.plain import run as plain
from qlucb_jax.plain.state import Rules

K = 150
MEASURES = ("regret", "episode_gap", "reward", "switches", "tables")
CELL_AGENTS = [
    agents.UCBHoeffding(0.003, planned_episodes=K),
    agents.UCBMQ(0.05),
    agents.Doubling(agents.OptQL(0.05)),
]
METHODS = {
    "blocks": {"block": 8},
    "no blocks": {"block": 1},
    "lazy": {"block": 1, "evaluates_lazily": True},
    "kernel": {"block": 4, "in_one_kernel": True},
    "lazy kernel": {"block": 2, "in_one_kernel": True, "evaluates_lazily": True},
    "forward": {"block": 4},
    "forward, gaps apart": {"block": 2},
    "gpu": {"block": 4, "platform": "gpu"},
}


def random_mdps(rng, states, actions, horizon, widths, count=2):
    """Rows have the given `widths` in turn. Every other call gives steps, or a random start."""
    layers = horizon if rng.random() < 0.5 else 1
    start = rng.dirichlet(np.ones(states)) if rng.random() < 0.5 else int(rng.integers(states))
    for _ in range(count):
        shape = (layers, states, actions, states)
        is_possible = rng.random(shape).argsort(-1) < np.resize(widths, (*shape[:-1], 1))
        p = rng.random(shape) * is_possible
        p = np.broadcast_to(p / p.sum(-1, keepdims=True), (horizon, *shape[1:]))
        rewards = np.broadcast_to(rng.normal(size=shape), p.shape)
        yield ql.mdps.from_arrays(p, transition_rewards=rewards, horizon=horizon, start=start)


def assert_like_the_plain_run(agent, mdps, seeds=3, episodes=K, tolerance=1e-9):
    record = [1, 7, 70 * episodes // K, episodes]
    found = ql.run(agent, mdps, episodes=episodes, seeds=seeds, measure=MEASURES, record=record)
    rules = Rules(agent, as_measures(MEASURES), None)
    key = jax.random.key_data(ql.key(seeds - 1))
    with jax.enable_x64(True):
        play = jax.jit(plain.run, static_argnums=4)
        expected = play(rules, mdps[-1], key, np.array(record), episodes).variables
    for name, values in expected.items():
        allowed = 1e-5 if name in ("regret", "episode_gap") else tolerance
        np.testing.assert_allclose(found[name][0, -1, -1], values, allowed, tolerance, err_msg=name)


def force(monkeypatch, **changes):
    size_tile = engine.size_tile

    def forced(workload, hardware):
        shape = size_tile(workload, hardware._replace(slots=1))
        methods = {"in_one_kernel": False, "evaluates_lazily": False} | changes
        return shape._replace(tile=dataclasses.replace(shape.tile, **methods))

    monkeypatch.setattr(engine, "size_tile", forced)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", [*(pytest.param(i, marks=pytest.mark.slow) for i in range(3)), 3])
def test_each_method_for_model_free_agents(monkeypatch, method, seed):
    rng = np.random.default_rng([seed, list(METHODS).index(method)])
    sizes = rng.integers(2, [30, 5, 7])
    sizes[seed : seed + 1] = 1  # S, A, H, or none of them
    force(monkeypatch, **METHODS[method])
    monkeypatch.setattr(ForwardEvaluator, "is_faster", lambda _: "forward" in method)
    monkeypatch.setattr(forward, "_LARGEST_COPIED", 0 if "apart" in method else 2**18)
    mdps = list(random_mdps(rng, *sizes, widths=[2, 1], count=rng.integers(1, 3)))
    assert_like_the_plain_run(CELL_AGENTS[rng.integers(3)], mdps, seeds=rng.integers(1, 4))


@pytest.mark.parametrize(
    "agent", [CELL_AGENTS[0], agents.EpsilonGreedy(), agents.UCBVI(0.1)], ids=type
)
def test_rows_of_very_different_widths_and_gaussian_rewards(monkeypatch, agent):
    monkeypatch.setattr(transitions, "LEAST_FOR_A_TAIL", 0)
    rng = np.random.default_rng(len(type(agent).__name__))
    mdps = list(random_mdps(rng, 40, 2, 4, widths=[40, *[1] * 18, 9, 2]))
    assert all(mdp.tail is not None for mdp in mdps)
    assert_like_the_plain_run(agent, [ql.mdps.with_gaussian_rewards(mdp, 0.5) for mdp in mdps])


@dataclass(frozen=True)
class ReadsDenseCounts(agents.ModelAgent):
    def plan(self, state, problem, key):
        model = state.model
        moves = model.moves / jnp.maximum(model.n, 1)[:, None]
        rewards = model.mean_rewards() + 1 / (model.n + 1)
        return agents.backward_induction(lambda h, v: rewards[h] + v @ moves[h], problem)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "count"),
    [
        (agents.UCBVI(0.002, "bernstein", planned_episodes=K), 1),
        (agents.GreedyUCBVI(0.1), 2),
        (agents.RLSVI(0.1), 1),
        (agents.PSRL(), 1),
        (ReadsDenseCounts(), 2),
    ],
    ids=lambda x: type(x).__name__,
)
def test_planners_that_count_only_possible_outcomes(monkeypatch, agent, count):
    force(monkeypatch)
    mdps = list(random_mdps(np.random.default_rng(count), 20, 2, 3, widths=[3, 1], count=count))
    assert_like_the_plain_run(agent, mdps, episodes=40, tolerance=1e-5)


@pytest.mark.slow
def test_a_planner_ignores_its_companys_padding_and_continues_beside_it(tmp_path):
    narrow, wide = (ql.mdps.garnet(20, 2, width, horizon=3) for width in (3, 4))
    options = {"seeds": 2, "measure": ("regret", "state")}
    alone = ql.run(agents.PSRL(), narrow, episodes=40, out=tmp_path / "alone", **options)
    ql.run(agents.PSRL(), narrow, episodes=20, out=tmp_path / "both", **options)
    both = ql.run(agents.PSRL(), [narrow, wide], episodes=40, out=tmp_path / "both", **options)
    np.testing.assert_allclose(both.regret[:, 0], alone.regret[:, 0], rtol=1e-6)
    assert "stick" in both.attrs["notes"]


@pytest.mark.slow
def test_psrl_with_many_states_draws_from_the_posterior(x64):
    """After 0 → 3 and 0 → 5 → 5, Q[0, 0] is a Beta plus a Dirichlet mean of 20 more."""
    learner = ql.learner(agents.PSRL(), num_states=20, num_actions=1, horizon=2)

    def plan(key):
        state = learner.init(key)
        for y in (3, 5, 5):
            state = learner.update(state, [0, y], [0, 0], [0.0, float(y == 5)], [y, 0])
        return state.q[0, 0, 0]

    found = jax.jit(jax.vmap(plan))(jax.random.split(ql.key(0), 20_000))
    rng = np.random.default_rng(0)
    wins, losses = np.ones((2, 20))
    wins[5], losses[3] = 3, 2

    def expected(prior):
        weights = rng.dirichlet(prior + np.bincount([3, 5, 5], minlength=20), 20_000)
        return rng.beta(1, 4, 20_000) + (weights * rng.beta(wins, losses, (20_000, 20))).sum(1)

    assert scipy.stats.ks_2samp(found, expected(1 / 20)).pvalue > 1e-4
    assert scipy.stats.ks_2samp(found, expected(2 / 20)).pvalue < 1e-4


def test_named_gamma_draws_and_the_stick(x64):
    shapes = np.tile([0, 1, 2, 40], (50_000, 1))
    names = np.arange(shapes.size, dtype=np.uint64).reshape(shapes.shape)
    drawn = np.asarray(variates.gamma(ql.key(0), shapes, names))
    assert not drawn[:, 0].any()
    for shape, column in zip(shapes[0, 1:], drawn.T[1:], strict=True):
        assert scipy.stats.kstest(column, scipy.stats.gamma(shape).cdf).pvalue > 1e-4
    np.testing.assert_allclose(variates.gamma(ql.key(0), shapes[7:], names[7:]), drawn[7:], 1e-6)

    half = variates.uniform_dirichlet_mean(ql.key(0), names.ravel(), jnp.arange(10.0) // 5)
    assert scipy.stats.kstest(half, scipy.stats.beta(0.5, 0.5).cdf).pvalue > 1e-4


def test_a_gpus_fixed_rounds_of_retries_give_the_cpus_gamma_draws(x64, monkeypatch):
    shapes = jnp.ones(5000)  # the shape that is rejected most often
    names = jnp.arange(5000, dtype=jnp.uint64)

    def draw():
        logs = variates.log_gamma.__wrapped__(ql.key(0), shapes / 100)
        return np.array([logs, variates.gamma.__wrapped__(ql.key(0), shapes, names)])

    on_cpu = draw()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    np.testing.assert_array_equal(draw(), on_cpu)
    monkeypatch.setattr(variates, "_SURE_ROUNDS", 1)
    assert np.isinf(draw()).any(1).all()


def test_mapping_with_runs_last_is_vmap(x64):
    def function(own, shared):
        x, index = own
        table = jnp.outer(x, shared).at[index, 1].add(x[:2], mode="drop").at[0].set(x[1])
        _, sums = jax.lax.scan(lambda total, row: (total + row, total @ row), shared, table)
        halved = jax.lax.while_loop(lambda v: v.max() > 0.1, lambda v: v / 2, x)
        table = table.at[index[1], 2].apply(jnp.sin)
        x += jnp.take(jnp.arange(300.0), index[0].astype(jnp.int8), mode="clip")
        ranked = jnp.sort(jnp.concatenate([halved, shared]))[::-2]
        return table.T[::2], sums, ranked, x[index], shared[index[0]], table[index[0]], shared

    rng = np.random.default_rng(0)
    own = jnp.array(rng.normal(size=(4, 5))), jnp.array(rng.integers(-1, 6, size=(2, 5)))
    shared = jnp.array(rng.normal(size=3))
    expected = jax.vmap(function, (-1, None), -1)(own, shared)
    for found, wanted in zip(map_runs(function, 5, own, shared), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_a_kernel_copies_no_table():
    ql.run(
        CELL_AGENTS[0], ql.mdps.garnet(23, 3, 2, horizon=11), episodes=9000, seeds=2, device="cpu"
    )
    (_, tile, *_), program = list(engine.PROGRAMS.kept.items())[-1]
    assert (tile.in_one_kernel, tile.evaluates_lazily) == (True, True)
    inside = [line for line in program.compiled.as_text().splitlines() if "jit(kernel)" in line]
    sizes = f"11,23,{tile.runs}|{11 * 23 * tile.runs}|{11 * 23 * tile.runs * 3}"
    assert inside
    assert not [line for line in inside if re.search(rf"\[({sizes})(,3)?\]\S* copy\(", line)]


@pytest.mark.lowest
@pytest.mark.parametrize("seeds", [1, 64])
def test_an_action_may_be_a_python_int(seeds):
    @dataclasses.dataclass(frozen=True)
    class Left(agents.UCBHoeffding):
        def act(self, q, key):
            return 0

    mdp = ql.mdps.river_swim()
    loss = ql.solve(mdp).value - ql.evaluate(mdp, np.zeros((20, 6), int))[0, 0]
    found = ql.run(Left(), mdp, episodes=5, seeds=seeds).regret.sel(episode=5)
    np.testing.assert_allclose(found, 5 * loss, rtol=1e-6)
