"""The later agents against plain loops, their laws, and known values."""

import jax
import numpy as np
import optax
import pytest
import reference_descendants as loops
import reproduce
import scipy.stats
from test_replay import assert_agrees, awkward, play

import qlucb_jax as ql
from qlucb_jax import agents

K = 300
slow = pytest.mark.slow
DECAY = optax.linear_schedule(0.9, 0, 200)
LOOPS = {
    "UCBAdvantage": (
        agents.UCBAdvantage(0.01, reference_visits=30),
        loops.UCBAdvantage,
        {"scale": 0.01, "reference_visits": 30},
    ),
    "QEarlySettled": (agents.QEarlySettled(0.01), loops.QEarlySettled, {"scale": 0.01}),
    "UCB2": (
        agents.UCB2(0.02, eta=0.3, warm_up=6),
        loops.UCB2,
        {"scale": 0.02, "eta": 0.3, "warm_up": 6},
    ),
    "UCB2 with every visit a trigger": (
        agents.UCB2(0.02, eta=0.3, warm_up=K),
        loops.Jin,
        {"scale": 0.02},
    ),
    "ULCB": (agents.ULCB(0.005), loops.Eliminating, {"scale": 0.005, "kind": "ULCB"}),
    "AMB": (agents.AMB(0.005), loops.Eliminating, {"scale": 0.005, "kind": "AMB"}),
    "refined AMB": (
        agents.AMB(0.005, refined=True),
        loops.Eliminating,
        {"scale": 0.005, "kind": "refined"},
    ),
    "scheduled epsilon": (
        agents.EpsilonGreedy(DECAY),
        loops.ScheduledEpsilon,
        {"schedule": lambda played: 0.9 * max(1 - played / 200, 0)},
    ),
    "Restarting": (
        agents.Restarting(agents.UCBHoeffding(0.01), 70),
        loops.Restarting,
        {"period": 70, "c1": 0.01},
    ),
    "MVP": (agents.MVP(3e-4), loops.MVP, {"scale": 3e-4}),
    "UCRL2": (agents.UCRL2(0.1), loops.UCRL2, {"scale": 0.1}),
}


@pytest.mark.parametrize("name", LOOPS)
def test_it_replays_against_a_plain_loop(name):
    agent, loop, settings = LOOPS[name]
    mdp = awkward()
    loop = loop(mdp, K, **settings)
    found = assert_agrees(loop, mdp, play(agent, mdp, K))
    assert sum(found.switches) > 20
    if hasattr(loop, "live"):
        assert 3 < (loop.live.sum(-1) == 1).sum() < 16  # targets span steps, and not all of them
    if hasattr(loop, "reference"):
        assert (loop.reference[:-1] < mdp.horizon).sum() > 8


@slow
@pytest.mark.parametrize(
    ("agent", "mdp", "loop", "settings"),
    [
        (agents.UCB2(0.05), ql.mdps.random(2, 2, horizon=2), loops.UCB2, {"scale": 0.05}),
        (
            agents.UCRL2(0.05, "jaksch", pooled=True),
            ql.mdps.random(18, 2, horizon=3),
            loops.UCRL2,
            {"scale": 0.05, "widths": "jaksch", "pooled": True},
        ),
        (agents.UCRL2(0.1), ql.mdps.garnet(18, 2, 3, horizon=3), loops.UCRL2, {"scale": 0.1}),
        (agents.MVP(3e-4), ql.mdps.garnet(18, 2, 3, horizon=3), loops.MVP, {"scale": 3e-4}),
    ],
    ids=["default triggers", "sorted", "sparse UCRL2", "sparse MVP"],
)
def test_other_settings_and_shapes(agent, mdp, loop, settings):
    found = assert_agrees(loop(mdp, 150, **settings), mdp, play(agent, mdp, 150))
    assert sum(found.switches) > 3


def test_a_loop_with_one_step_targets_is_told_from_amb():
    mdp = awkward()
    loop = loops.Eliminating(mdp, K, scale=0.005, kind="refined")
    loop.kind = "ULCB"
    with pytest.raises(AssertionError):
        assert_agrees(loop, mdp, play(agents.AMB(0.005, refined=True), mdp, K))


def test_the_loops_best_model_is_the_linear_programs():
    rng = np.random.default_rng(0)
    for radius in rng.uniform(0, 2.5, 20):
        p, v = rng.dirichlet(np.ones(5)), rng.normal(size=5)
        found = loops.best_in_ball(p, v, radius, v.argmax())
        assert found == pytest.approx(loops.best_by_linear_program(p, v, radius))


@pytest.mark.parametrize("name", ["UCBAdvantage", "QEarlySettled", "AMB", "MVP", "UCRL2"])
def test_the_learner_takes_episodes_that_end_early(name):
    agent, loop, settings = LOOPS[name]
    sizes = {"num_states": 4, "num_actions": 3, "horizon": 4}
    learner = ql.learner(agent, **sizes, episodes=K, reward_range=(-1, 3))
    loop = loop(awkward(), K, **settings)
    state = learner.init(ql.key(0))
    rng = np.random.default_rng(0)
    for length in rng.integers(1, 5, 150):
        x, r = rng.integers(4, size=length + 1), rng.uniform(-1, 3, length)
        a = loop.policy(0)[np.arange(length), x[:-1]]
        state = learner.update(state, x[:-1], a, r, x[1:])
        loop.learn(list(zip(range(length), x, a, (r + 1) / 4, x[1:], strict=False)), zero=0.25)
    np.testing.assert_allclose(state.q, loop.q, rtol=1e-9)
    np.testing.assert_array_equal(state.policy, loop.policy(0))


@pytest.mark.parametrize("states", [3, pytest.param(17, marks=slow)])
def test_ucrl2_keeps_an_ending_that_beats_every_state(states):
    sizes = {"num_states": states, "num_actions": 1, "horizon": 3}
    learner = ql.learner(agents.UCRL2(0.05), **sizes, reward_range=(-1, 0))
    state = learner.update(learner.init(ql.key(0)), [0], [0], [-1.0], [0])
    width = 0.05 * np.sqrt(3.5 * np.log(2 * states * 4 / 0.05))
    assert state.q[0, 0, 0] == pytest.approx(width + 1)  # two steps of 0, or 1/2 as scaled


def first_values(agent, rewards):
    """Q[0, 0, 0] of 20,000 draws, after 0 → 1 and twice 0 → 2, with these first rewards."""
    learner = ql.learner(agent, num_states=3, num_actions=1, horizon=2)

    def plan(key):
        state = learner.init(key)
        tables = agent.extend_tables(state.agent_state)
        for y, reward in zip((1, 2, 2), rewards, strict=True):
            played = agents.Trajectory(*map(np.array, ([0, y], [0, 0], [reward, y - 1.0], [y, 0])))
            tables = agent.count_episode(tables, played, problem)
        return agent.plan(tables, problem, key)[0][0, 0]

    problem = agents.Problem(horizon=2, num_states=3, num_actions=1, stationary=False)
    return jax.jit(jax.vmap(plan))(jax.random.split(ql.key(0), 20_000))


def fits(found, expected):
    return scipy.stats.ks_2samp(found, expected).pvalue > 1e-4


def test_opsrl_takes_the_best_of_its_draws(x64):
    rng = np.random.default_rng(0)

    def expected(draws, prior):
        size = (20_000, draws)
        last = [rng.beta(*shapes, size).max(1, keepdims=True) for shapes in ((1, 2), (3, 1))]
        weights = np.moveaxis(rng.dirichlet([1, 2, prior], size), -1, 0)
        ahead = weights[0] * last[0] + weights[1] * last[1] + weights[2]
        return (rng.beta(2, 3, size) + ahead).max(1)

    found = first_values(agents.OPSRL(ensemble=3, prior_count=0.5), [0.0, 1.0, 0.0])
    assert fits(found, expected(3, 0.5))
    assert not fits(found, expected(3, 1))
    assert not fits(found, expected(4, 0.5))


@pytest.mark.parametrize("prior", ["normal", "normal_gamma"])
def test_psrl_draws_rewards_from_its_prior(x64, prior):
    rng = np.random.default_rng(0)

    def reward(seen):
        n = len(seen)
        if prior == "normal":
            return rng.normal(sum(seen) / (1 + n), (1 + n) ** -0.5, 20_000)
        mean, m2 = (np.mean(seen), n * np.var(seen)) if n else (0, 0)
        rate = (1 + m2 + n * (mean - 1) ** 2 / (1 + n)) / 2
        precision = rng.gamma((1 + n) / 2, 1 / rate, 20_000)
        return rng.normal((1 + n * mean) / (1 + n), ((1 + n) * precision) ** -0.5)

    def expected(first):
        weights = rng.dirichlet(np.array([0, 1, 2]) + 1 / 3, 20_000).T
        return reward(first) + (weights * [reward([]), reward([0]), reward([1, 1])]).sum(0)

    found = first_values(agents.PSRL(reward_prior=prior), [-2.0, 0.5, 3.0])
    assert fits(found, expected([-2, 0.5, 3]))
    assert not fits(found, expected([-2, 0.5, 3, 0.5, 0.5, 0.5]))


@slow
@pytest.mark.parametrize("name", reproduce.KNOWN_REGRETS)
def test_known_regrets(name):
    agent, theirs, their_error = reproduce.KNOWN_REGRETS[name]
    ours, error = reproduce.exact_regret(agent, seeds=256)
    assert abs(ours - theirs) < 3 * np.hypot(error, their_error)


@slow
def test_switches_grow_as_the_logarithm_where_jins_grow_as_a_power():
    """Two equal coins never settle, so each chance to switch is taken now and then."""
    coins = ql.mdps.with_bernoulli_rewards(
        ql.mdps.from_arrays(np.ones((1, 2, 1)), [[0.5, 0.5]], horizon=2)
    )
    rivals = [agents.UCB2(0.3), agents.UCBAdvantage(0.3), agents.UCB2(0.3, warm_up=10**6)]
    record = 10 ** np.arange(3, 7)
    results = ql.run(rivals, coins, episodes=10**6, seeds=16, measure="switches", record=record)
    ucb2, advantage, jin = results.switches.mean("seed").diff("episode").values[:, 0]
    for in_each_decade in (ucb2, advantage):
        assert 0.6 * in_each_decade.max() < in_each_decade.min()
    assert jin[-1] > 5 * jin[0]


def test_elimination_keeps_an_action_under_noisy_rewards():
    mdp = ql.mdps.with_gaussian_rewards(ql.mdps.random(2, 3, horizon=2), 20)
    results = ql.run(agents.ULCB(0), mdp, episodes=50, seeds=32, measure="counters")
    assert results.eliminated_actions.max() <= 2 * 2 * 2
    assert results.decided_states.max() > 0


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: agents.UCBAdvantage(reference_visits=0), "reference_visits"),
        (lambda: agents.QEarlySettled(bonus_scale=-1), "bonus_scale"),
        (lambda: agents.UCB2(eta=0), "eta"),
        (lambda: agents.UCB2(warm_up=0), "warm_up"),
        (lambda: agents.AMB(refined="yes"), "refined"),
        (lambda: agents.ULCB(delta=1), "delta"),
        (lambda: agents.MVP(pooled=True), "pooled"),
        (lambda: agents.UCRL2(widths="jacksh"), "widths.*jaksch"),
        (lambda: agents.OPSRL(ensemble=0), "ensemble"),
        (lambda: agents.OPSRL(prior_count=0), "prior_count"),
        (lambda: agents.PSRL(reward_prior="normal-gamma"), "reward_prior.*normal_gamma"),
        (lambda: agents.Restarting(agents.OptQL(), 2.5), "period"),
        (lambda: agents.Restarting(agents.OptQL(), [2, 3]), "period"),
        (lambda: agents.Restarting(agents.OptQL, 2), "agent must be"),
        (lambda: agents.WarmStart(agents.OptQL(), np.zeros((4, 4, 3))), "state must come"),
        (lambda: agents.EpsilonGreedy(lambda count: count), "epsilon in episode 5"),
    ],
)
def test_a_bad_setting_is_named(make, named):
    with pytest.raises(ValueError, match=named):
        ql.run(make(), awkward(), episodes=5, seeds=1)
