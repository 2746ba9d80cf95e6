"""Gaps, occupancy, hardness and the bound that follows from them."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import reference as ref
from test_replay import awkward

import qlucb_jax as ql
from qlucb_jax import agents
from qlucb_jax.mdps import transitions


def test_river_swims_hardness():
    row = ql.hardness(ql.mdps.river_swim()).loc["river_swim"]
    np.testing.assert_allclose(row[:6], [210, 0.00426125, 2095.22, 111, 12, 0.623853], rtol=2e-6)


def test_a_case_worked_by_hand():
    """From 0, action 1 pays 2 and splits 1 : 3. State 3 is out of reach, and 1 lacks an action."""
    p = np.zeros((4, 2, 4))
    p[:, :, 1] = 1
    p[0, 1] = 0, 0.25, 0.75, 0
    with pytest.warns(UserWarning, match="unavailable"):
        mdp = ql.mdps.from_arrays(p, [[0, 2], [1, -np.inf], [5, 4.5], [0, 1e-3]], horizon=2)
    np.testing.assert_allclose(ql.solve(mdp).gaps[0, 0], [5, 0])
    np.testing.assert_allclose(ql.hardness(mdp).iloc[0], [5, 0.5, 2.2, 3, 0, 3, 0.25])
    noisy = ql.hardness(ql.mdps.with_gaussian_rewards(mdp, 2), any_start=True).iloc[0]
    np.testing.assert_allclose(noisy[["reachable_cells", "min_gap", "max_variance"]], [10, 1e-3, 7])


def test_rounding_is_no_gap():
    p = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    mdp = ql.mdps.from_arrays(p, [[-0.3, -(0.1 + 0.2)], [0.3, 0.3], [0.3, 0.3]], horizon=2)
    assert ql.hardness(mdp).min_gap.item() == np.inf
    assert ql.theory.gap_bound(mdp, 100, 0.1) == pytest.approx(mdp.reward_scale * 0.1 * 2 * 100 / 2)


@pytest.mark.parametrize("has_tail", [False, True])
def test_arrays_and_occupancy_agree_with_evaluation(monkeypatch, has_tail):
    mdp = awkward()
    p, r = ref.dense(mdp)
    if has_tail:
        monkeypatch.setattr(transitions, "LEAST_FOR_A_TAIL", 0)
        p = np.tile(np.eye(40)[:, None], (3, 1, 2, 1))
        p[:, 0, 1] = 1 / 40
        r = np.random.default_rng(0).random(p.shape[:-1])
        mdp = ql.mdps.from_arrays(p, r, horizon=3)
        assert mdp.tail is not None
    for found, wanted in zip(ql.mdps.to_arrays(mdp), (p, r), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)
    policy = np.random.default_rng(1).dirichlet(np.ones(mdp.num_actions), r.shape[:2])
    visits = ql.occupancy(mdp, policy)
    value = visits[0].sum(-1) @ ref.values(p, r, policy)[0][0]
    assert (visits * r).sum() == pytest.approx(value)
    assert (visits * ql.solve(mdp).gaps).sum() == pytest.approx(ql.solve(mdp).value - value)


def test_reachable_cells_are_those_of_some_policy():
    for mdp in ql.mdps.garnet(3, 2, 1, horizon=3, count=5):
        policies = np.reshape(list(itertools.product([0, 1], repeat=9)), (-1, 3, 3))
        visited = sum(ql.occupancy(mdp, policy) for policy in policies) > 0
        assert ql.hardness(mdp).reachable_cells.item() == visited.sum()


def test_the_gap_bound_by_hand():
    """One state, with a gap of 1/4 of the range at both steps."""
    mdp = ql.mdps.from_arrays(np.ones((1, 2, 1)), [[2, 1.5]], horizon=2)
    iota = np.log(2 * 2 * 1000 / 0.01)
    expected = 2 * (2 * (4 + 1) * (2 + 54 * 8 * iota * 4) + 0.01 * 2 * 1000 / 2)
    assert ql.theory.gap_bound(mdp, 1000, 0.01, c1=1) == pytest.approx(expected)
    with pytest.raises(ValueError, match="c1"):
        ql.theory.gap_bound(mdp, 1000, c1=0.1)


def test_e1_implies_the_gap_bound_on_200_mdps():
    mdps = ql.mdps.random(2, 2, horizon=2, stationary=False, count=200)
    rivals = ql.grid(agents.UCBHoeffding, c1=[0, 0.05, 0.2, ql.theory.C1])
    measure = ("regret", "proof", "tables", "hardness")
    results = ql.run(rivals, mdps, episodes=3000, seeds=2, measure=measure, record=1)
    e1, slack = results.e1_holds.values[..., 0], results.gap_bound_slack.values
    assert e1.any((0, 2)).all()
    assert (slack[e1] >= 0).all()
    assert (slack[~e1] < 0).any()

    gaps = np.array([ql.solve(mdp).gaps for mdp in mdps])[:, None]
    np.testing.assert_allclose(results.gap_sum, (results.visits.values * gaps).sum((3, 4, 5)))
    bounds = np.array([ql.theory.gap_bound(mdp, 3000) for mdp in mdps])
    np.testing.assert_allclose(results.gap_bound, [*np.full((3, 200), np.nan), bounds])
    shares = (results.gap_sum_bound[-1].max("seed") + 0.05 * 3000) / bounds
    assert shares.max() == pytest.approx(1) == shares.median()  # less if a least gap was not met
    drawn = ql.plot.regret(results.isel(mdp=0), bounds=True)
    (line,) = [line for line in drawn.lines if line.get_label().endswith("gap bound")]
    np.testing.assert_allclose(line.get_ydata(), bounds[0])
    np.testing.assert_allclose(results.min_gap, ql.hardness(mdps).min_gap)


def test_a_familys_parameters_name_and_describe_its_mdps():
    chains = [ql.mdps.chain(3, 2, slip=slip) for slip in (0, 0.1, 0.1)]
    locks = [ql.mdps.combination_lock(2, seed=seed) for seed in (4, 5)]
    first, second = (ql.run(agents.OptQL(), x, episodes=2, seeds=1) for x in (chains, locks))
    results = ql.combine([first, second])
    assert results.mdp.values.tolist() == [
        "chain slip=0",
        "chain slip=0.1 #1",
        "chain slip=0.1 #2",
        "combination_lock seed=4",
        "combination_lock seed=5",
    ]
    np.testing.assert_array_equal(results.slip, [0, 0.1, 0.1, np.nan, np.nan])
    np.testing.assert_array_equal(results.mdp_seed, [np.nan] * 3 + [4, 5])


def test_a_parameter_and_a_hyperparameter_of_one_name_stay_apart():
    @dataclass(frozen=True)
    class Slippery(agents.OptQL):
        slip: float = 0.5

    mdp = ql.mdps.chain(3, 2, slip=0.1)
    parts = [ql.run(agent, mdp, episodes=2, seeds=1) for agent in (agents.OptQL(), Slippery())]
    results = ql.combine(parts)
    np.testing.assert_array_equal(results.slip, [np.nan, 0.5])
    np.testing.assert_array_equal(results.mdp_slip, [0.1])
