import math
from dataclasses import dataclass

import numpy as np
import optax
import pytest
import rate
import reference as ref

import qlucb_jax as ql
from qlucb_jax import agents, theory

SLACKS = [f"{name}_slack" for name in ("lemma7", "corollary8", "lemma10", "corollary11", "lemma12")]
CHAIN = [f"chain_{name}" for name in ("regret", "optimism", "corollary11", "lemma12", "eq7")]


def test_weights_by_hand():
    np.testing.assert_allclose(theory.weights(3, horizon=2), [0, 0.1, 0.3, 0.6])
    np.testing.assert_array_equal(theory.weights(0, horizon=2), [1])


@pytest.mark.parametrize("horizon", [1, 2, 7, 100])
def test_lemma9_holds_and_is_tight(horizon):
    for t in (1, 2, 50, 100_000):
        parts = theory.lemma9(t, horizon, i=(t + 1) // 2)
        assert all(part.holds for part in parts.values())
        assert parts["c"].value == pytest.approx(parts["c"].low)
    assert all(parts[name].value > 0.998 * parts[name].high for name in "ab")


def test_bounds_by_hand():
    mdp, t = ql.mdps.random(3, 2, horizon=3), 3 * 4000
    expected = (
        54,
        6.8731 * 9 * math.sqrt(6 * t * math.log(6 * t / 0.1)),
        0.55 * 3 * math.sqrt(t * math.log(20)),
    )
    assert theory.regret_terms(mdp, 4000, 0.1) == pytest.approx(expected, rel=1e-5)
    assert theory.regret_bound(mdp, 4000, 0.1) == pytest.approx(61323, abs=1)
    assert theory.regret_bound(theory.Sizes(3, 2, 3, reward_scale=7), 4000, 0.1) == pytest.approx(
        7 * 61323, abs=7
    )
    roots = 6.8731 * 9 * math.sqrt(6 * t * math.log(6 * t * 1560)) + 1.65 * math.sqrt(
        t * math.log(3120)
    )
    assert theory.doubling_bound(mdp, 4000, 0.1) == pytest.approx(
        12 * 54 + (2 + 2**0.5) * roots, rel=1e-5
    )
    assert theory.lower_bound(theory.Sizes(6, 2, 6), 100) == pytest.approx(
        math.sqrt(216 * 1200 / 6) / 48
    )
    assert theory.hard_family_bound(theory.Sizes(6, 2, 6), 100) == pytest.approx(
        (7 / 8) ** 2 * 2 * 5
    )
    assert theory.azuma(10, np.ones(100)) == pytest.approx(math.exp(-2))
    assert theory.pac(50, 1000, delta=0.1) == pytest.approx((0.15, 0.6))
    k = theory.nontrivial_from(mdp)
    assert theory.regret_bound(mdp, k) < 3 * k
    assert theory.regret_bound(mdp, k - 1) >= 3 * (k - 1)


def test_no_bound_is_given_where_none_is_proved():
    mdp = ql.mdps.river_swim(3, 4)
    for call in (
        lambda: theory.regret_bound(mdp, 100, c1=0.7),
        lambda: theory.regret_bound(mdp, 100, planned_episodes=50),
        lambda: theory.doubling_bound(mdp, 100, c1=0.1),
        lambda: theory.lower_bound(mdp, 10_000),
        lambda: theory.regret_bound(ql.mdps.with_bernoulli_rewards(mdp), 100),
    ):
        with pytest.raises(ValueError, match=r"cover|needs"):
            call()
    certified = agents.UCBHoeffding()
    company = [
        certified,
        agents.Doubling(certified),
        agents.UCBHoeffding(0.1),
        agents.UCBHoeffding(planned_episodes=5),
    ]
    results = ql.run(company, mdp, episodes=10, seeds=2)
    expected = [theory.regret_bound(mdp, 10), theory.doubling_bound(mdp, 10), np.nan, np.nan]
    np.testing.assert_allclose(ql.stats.bound(results)[:, 0, -1], expected)
    assert Forgetful().guarantee() == agents.UCBHoeffding(step_size=lambda n: 1).guarantee() == ""


def monitor(agent, mdps, episodes, seeds, **options):
    return ql.run(
        agent,
        mdps,
        episodes=episodes,
        seeds=seeds,
        measure=("regret", "proof"),
        record=8,
        **options,
    )


@pytest.mark.parametrize(
    ("horizon", "stationary", "start"),
    [(1, True, None), (3, True, None), (5, False, "adversarial")],
)
def test_identities_always_hold_and_e1_implies_the_rest(horizon, stationary, start):
    mdps = ql.mdps.random(3, 2, horizon=horizon, stationary=stationary, count=12)
    company = ql.grid(agents.UCBHoeffding, c1=[0.003, 0.05, 0.1, theory.C1])
    if horizon == 3:
        company.append(agents.Doubling(agents.UCBHoeffding(0.1)))
    results = monitor(company, mdps, 3000, 4, start=start)
    assert max(results.identity2_error.max(), results.lemma12_error.max()) < 1e-8
    assert results.lemma9_slack.min() > -1e-8
    assert 0.2 < results.e1_holds.mean() <= (1 if horizon == 1 else 0.9)
    on_e1 = results.where(results.e1_holds)
    assert on_e1[SLACKS].to_dataarray().min() > -1e-8
    assert on_e1.optimistic.min() == 1
    assert on_e1[CHAIN].to_dataarray().diff("variable").min() > -1e-8
    assert (on_e1.chain_final - on_e1.chain_eq7).where(results.e2_holds).min() > 0
    np.testing.assert_allclose(results.chain_regret[:4], results.regret[:4], rtol=1e-12)


def test_the_monitor_matches_its_definitions():
    rng, c1, k, horizon = np.random.default_rng(0), 0.02, 200, 3
    p, r = rng.dirichlet(np.ones(3), (3, 3, 2)), rng.random((3, 3, 2))
    mdp = ql.mdps.from_arrays(p, r, horizon=horizon)
    run = ql.run(
        agents.UCBHoeffding(c1),
        mdp,
        episodes=k,
        seeds=1,
        record="all",
        measure=("proof", "trajectories"),
    ).squeeze()
    loop, (v_star, _) = ref.Hoeffding(mdp, k, c1=c1), ref.values(p, r)
    history, critical, slack, martingale, optimism = {}, 0, np.inf, 0, 0
    for xs, ys in zip(run.states.values, run.next_states.values, strict=True):
        policy = loop.policy(0)
        v_pi, v = ref.values(p, r, policy)[0], loop.v
        steps = [
            (h, x, policy[h, x], r[h, x, policy[h, x]], y)
            for h, (x, y) in enumerate(zip(xs, ys, strict=True))
        ]
        optimism += (v - v_pi)[0, xs[0]]
        for h, x, a, _, y in steps:
            past, g = history.setdefault((h, x, a), []), (v_star - v_pi)[h + 1]
            n, phi, xi = len(past), (v - v_star)[h + 1, y], p[h, x, a] @ g - g[y]
            right = horizon - h
            if n:
                right = theory.weights(n, horizon)[1:] @ np.array(past)[:, 0]
                right += 2 * c1 * np.sqrt(2 * horizon**3 * loop.iota / n)
            slack = min(slack, right - phi + (v - v_pi)[h + 1, y] + xi - (v - v_pi)[h, x])
            martingale += (1 + 1 / horizon) ** h * xi
            past.append((phi, v_star[h + 1, y] - p[h, x, a] @ v_star[h + 1]))
            w = theory.weights(n + 1, horizon)[1:]
            critical = max(
                critical, abs(w @ np.array(past)[:, 1]) / (horizon * np.sqrt(w @ w * loop.iota))
            )
        loop.learn(steps)
    found = run[["critical_c1", "lemma10_slack", "eq7_martingale", "chain_optimism"]].isel(
        episode=-1
    )
    np.testing.assert_allclose(
        found.to_dataarray(), [critical, slack, martingale, optimism], rtol=1e-8
    )


@pytest.mark.parametrize(("sizes", "episodes"), [((3, 2, 3), 2000), ((2, 2, 2), 60_000)])
def test_the_certified_constant_keeps_its_promise(sizes, episodes):
    mdp = ql.mdps.random(*sizes[:2], horizon=sizes[2])
    last = monitor(agents.UCBHoeffding(), mdp, episodes, 2000).isel(episode=-1)
    bound = theory.regret_bound(mdp, episodes)
    assert (bound < mdp.horizon * episodes) == (episodes > 2000)
    assert (last.e1_holds & last.e2_holds & (last.regret <= bound)).mean() >= 0.95
    np.testing.assert_allclose(last.chain_final, bound)


def test_a_small_constant_loses_optimism():
    mdps, agent = ql.mdps.random(3, 2, horizon=3, count=8), agents.UCBHoeffding(0.003)
    results = monitor(agent, mdps, 3000, 5)
    assert results.optimistic[..., -1].mean() < 0.3
    np.testing.assert_array_equal(
        results.optimistic,
        ~(results.first_pessimistic_episode <= results.episode).transpose(..., "episode"),
    )
    plain = ql.run(agent, mdps, episodes=3000, seeds=5, measure="optimism")
    np.testing.assert_array_equal(
        plain.first_pessimistic_episode, results.first_pessimistic_episode
    )


@dataclass(frozen=True)
class Forgetful(agents.UCBHoeffding):
    def alpha(self, t, problem):
        return (problem.horizon + 1) / (problem.horizon + t + 1)


def test_the_monitor_catches_a_wrong_update():
    assert monitor(Forgetful(), ql.mdps.random(3, 2, horizon=3), 50, 2).identity2_error.min() > 0.1


@pytest.mark.parametrize(
    ("agent", "mdp"),
    [
        (agents.OptQL(), ql.mdps.chain()),
        (agents.UCBHoeffding(step_size=optax.constant_schedule(0.1)), ql.mdps.chain()),
        (agents.UCBHoeffding(), ql.mdps.with_bernoulli_rewards(ql.mdps.chain())),
    ],
)
def test_the_monitor_refuses_what_the_proof_does_not_cover(agent, mdp):
    with pytest.raises(ValueError, match="cover"):
        monitor(agent, mdp, 10, 1)


def test_the_worst_case_grows_as_the_square_root():
    assert 0.45 < rate.exponent(rate.EPISODES, rate.worst_regrets()) < 0.6
