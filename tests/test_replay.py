"""Recorded trajectories, replayed through plain loops, give the same actions, tables and regret."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference as ref

import qlucb_jax as ql
from qlucb_jax import agents

EVERYTHING = (
    "regret",
    "episode_gap",
    "gap_regret",
    "reward",
    "switches",
    "optimism",
    "tables",
    "trajectories",
)
K = 150


def awkward():
    """Step-dependent, with a random start, and rewards beyond [0, 1] that follow the outcome."""
    rng = np.random.default_rng(0)
    p, r = rng.dirichlet(np.ones(4), (4, 4, 3)), rng.normal(0, 3, (4, 4, 3, 4))
    return ql.mdps.from_arrays(p, transition_rewards=r, horizon=4, start=[0.5, 0, 0.2, 0.3])


def play(agent, mdp, episodes=K, seeds=2, **options):
    results = ql.run(
        agent, mdp, episodes=episodes, seeds=seeds, measure=EVERYTHING, record="all", **options
    )
    return results.isel(agent=0, mdp=0, seed=-1)


def assert_agrees(loop, mdp, run):
    found = ref.replay(loop, mdp, run)
    if np.ndim(found.actions) == 2:
        np.testing.assert_array_equal(run.actions, found.actions)
    np.testing.assert_allclose(run.q, found.q, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(run.v, found.v, rtol=1e-9, atol=1e-9)
    np.testing.assert_array_equal(run.visits, found.visits)
    np.testing.assert_allclose(run.regret, found.terms.cumsum(), rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(run.episode_gap, found.terms, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(run.gap_regret, np.cumsum(found.gaps), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(run.reward, run.step_rewards.sum("step").cumsum(), atol=1e-9)
    np.testing.assert_array_equal(run.switches, np.cumsum(found.switches))
    np.testing.assert_array_equal(run.optimistic, np.logical_and.accumulate(found.optimistic))
    return found


@pytest.mark.lowest
@pytest.mark.parametrize("mdp", [ql.mdps.river_swim(4, 6), awkward()], ids=["river", "awkward"])
@pytest.mark.parametrize("c1", [0.002, 0.02, ql.theory.C1])
def test_hoeffding(mdp, c1):
    assert_agrees(ref.Hoeffding(mdp, 600, c1=c1), mdp, play(agents.UCBHoeffding(c1), mdp, 600))


def test_a_sweep_in_place_from_the_last_step_is_caught():
    class Backward(ref.Hoeffding):
        def step(self, h, x, a, r, y, t, alpha, v):
            super().step(h, x, a, r, y, t, alpha, self.v[h + 1])

    mdp = awkward()
    with pytest.raises(AssertionError):
        assert_agrees(Backward(mdp, 600, c1=0.02), mdp, play(agents.UCBHoeffding(0.02), mdp, 600))


SHAPES = {
    "one-of-everything": ql.mdps.random(1, 1, horizon=1),
    "two-steps": ql.mdps.garnet(12, 3, 2, horizon=2),
    "forward": ql.mdps.random(17, 9, horizon=5, stationary=False),
    "dense": ql.mdps.random(12, 2, horizon=4),
    "product": ql.mdps.random(70, 2, horizon=3),
    "many-terms": ql.mdps.garnet(60, 9, 5, horizon=4),
    "wide-rows": ql.mdps.garnet(300, 2, 70, horizon=3),
    "300-actions": ql.mdps.random(2, 300, horizon=2),
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_method_of_evaluation(name):
    """Two MDPs share a tile and episodes are evaluated in blocks, as they are in a sweep."""
    mdp, agent, k = SHAPES[name], agents.UCBHoeffding(1e-4), 700 if name == "300-actions" else 90
    run = play(agent, mdp, k)
    found = assert_agrees(ref.Hoeffding(mdp, k, c1=1e-4), mdp, run)
    others = [
        ql.mdps.from_arrays(p, r[:, ::-1], horizon=mdp.horizon)
        for p, r in [ref.dense(mdp)]
        if not mdp.stationary
    ]
    mdps = (
        others or [ql.mdps.from_arrays(*(t[0, ::-1] for t in ref.dense(mdp)), horizon=mdp.horizon)]
    ) * 5
    swept = ql.run(agent, [*mdps, mdp], episodes=k, seeds=2, record=[3, 50]).regret[0, -1, -1]
    np.testing.assert_allclose(swept, found.terms.cumsum()[[2, 49, -1]], rtol=1e-5)


RIVALS = [
    (agents.Doubling(agents.UCBHoeffding(0.01)), ref.Doubling, {"c1": 0.01}),
    (
        agents.Doubling(agents.UCBHoeffding(0.01), True),
        ref.Doubling,
        {"c1": 0.01, "expected": True},
    ),
    (agents.UCBBernstein(0.01), ref.Bernstein, {"cb": 0.02, "ch": 0.02}),
    (agents.UCBBernstein(c_bernstein=2e-4), ref.Bernstein, {"cb": 2e-4, "ch": 2}),
    (agents.OptQL(0.3), ref.OptQL, {"scale": 0.3, "outside": False}),
    (agents.OptQL(bonus_outside=True), ref.OptQL, {"outside": True}),
    (agents.EpsilonGreedy(0.2), ref.EpsilonGreedy, {"epsilon": 0.2}),
    (agents.UCBMQ(), ref.UCBMQ, {}),
    (agents.UCBMQ(1e-6, "bernstein"), ref.UCBMQ, {"scale": 1e-6, "theorem": True}),
    (agents.UCBVI(), ref.UCBVI, {}),
    (agents.UCBVI(0.002, "hoeffding"), ref.UCBVI, {"scale": 0.002, "bonus": "hoeffding"}),
    (agents.UCBVI(0.005, "bernstein"), ref.UCBVI, {"scale": 0.005, "bonus": "bernstein"}),
    (agents.UCBVI(pooled=True), ref.UCBVI, {"pooled": True}),
    (agents.GreedyUCBVI(), ref.GreedyUCBVI, {}),
    (agents.GreedyUCBVI(pooled=True), ref.GreedyUCBVI, {"pooled": True}),
    (
        agents.UCBHoeffding(0.01, step_size=optax.exponential_decay(0.9, 10, 0.5)),
        ref.Hoeffding,
        {"c1": 0.01, "step_size": lambda t: 0.9 * 0.5 ** ((t - 1) / 10)},
    ),
]


@pytest.mark.parametrize(
    ("agent", "loop", "settings"), RIVALS, ids=lambda x: getattr(x, "__name__", "")
)
def test_other_agents(agent, loop, settings):
    mdp = ql.mdps.random(4, 3, horizon=4) if settings.get("pooled") else awkward()
    found = assert_agrees(loop(mdp, K, **settings), mdp, play(agent, mdp))
    assert sum(found.switches) > 20


def test_adversarial_starts():
    mdp = awkward()
    run = play(agents.UCBHoeffding(0.01), mdp, start="adversarial")
    found = assert_agrees(ref.Hoeffding(mdp, K, c1=0.01), mdp, run)
    np.testing.assert_array_equal(run.states[:, 0], ref.first_best(found.losses))
    assert len(np.unique(run.states[:, 0])) > 2


def test_a_sequence_of_starts_repeats():
    mdp = awkward()
    run = play(agents.UCBHoeffding(0.01), mdp, start=[3, 1, 1, 0])
    assert_agrees(ref.Hoeffding(mdp, K, c1=0.01), mdp, run)
    np.testing.assert_array_equal(run.states[:, 0], np.resize([3, 1, 1, 0], K))


def test_a_start_function():
    def kindest_on_even_episodes(view):
        return jnp.where(view.episode % 2 == 0, view.losses.argmin(), view.policy[0, 0])

    mdp = awkward()
    run = play(agents.UCBHoeffding(0.01), mdp, start=kindest_on_even_episodes)
    found = assert_agrees(ref.Hoeffding(mdp, K, c1=0.01), mdp, run)
    np.testing.assert_allclose(found.terms[1::2], found.losses[1::2].min(1), atol=1e-12)


def test_float64_keeps_learning_where_float32_stalls():
    p = np.eye(5)[np.clip(np.arange(5)[:, None] + [-1, 1], 0, 4)]
    mdp = ql.mdps.from_arrays(p, [[0.5, 0.49]] * 4 + [[0.5, 0.53]], horizon=10)
    for episodes, regret in ((10**5, 3582), (10**6, 5396)):
        c1 = 1 / np.sqrt(2 * 10**3 * np.log(5 * 2 * 10 * episodes / 0.05))
        results = ql.run(
            agents.UCBHoeffding(c1), mdp, episodes=episodes, seeds=1, record=1, device="cpu"
        )
        assert results.regret.item() == pytest.approx(regret, abs=0.5)
