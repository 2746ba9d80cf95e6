import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference as ref
import scipy.sparse
import scipy.stats
from bench import workloads

import qlucb_jax as ql
from qlucb_jax import mdps

P, R = (table[0, 0] for table in workloads.river(6))


def assert_same(one, other):
    assert one.horizon == other.horizon
    np.testing.assert_array_equal(one.fingerprint, other.fingerprint)
    np.testing.assert_allclose(one.probabilities, other.probabilities)


@pytest.mark.parametrize(
    ("make", "value"),
    [
        (mdps.river_swim, 3.397264),
        (mdps.grid_world, 84.242400),
        (lambda: mdps.grid_world(10, 10, success=0.8, horizon=50), 26.135270),
        (mdps.chain, 11.454631),
        (lambda: mdps.deep_sea(7, seed=3), 0.99),
        (lambda: mdps.deep_sea(10, stochastic=True), 0.380907),
        (lambda: mdps.combination_lock(7, 3), 1),
        (lambda: mdps.six_arms(2), 60),  # the last room, entered once in 100 tries, pays 6000
        (lambda: mdps.hard_instance(episodes=100, index=5), 2 * (0.5 + 7 / 8 * 0.1)),
        (lambda: mdps.hard_instance(3, 3, horizon=10, episodes=810), 4 * (0.5 + 80 / 81 / 80**0.5)),
        (lambda: mdps.grid_world(layout="S#G\n.b.", rewards={"b": 0.5}, success=1, horizon=6), 2.5),
        (lambda: mdps.with_bernoulli_rewards(mdps.river_swim()), 3.397264),
        (lambda: mdps.from_gymnasium("FrozenLake-v1", horizon=100), 0.744190),
        (lambda: mdps.from_gymnasium("CliffWalking-v1", horizon=20), -13),
        (lambda: mdps.from_gymnasium(gymnasium.make("Taxi-v4"), horizon=30), 7.93),
    ],
)
def test_known_values(make, value):
    assert ql.solve(make()).value == pytest.approx(value, abs=1e-6)


def test_families_match_arrays_built_another_way():
    assert_same(mdps.river_swim(), mdps.from_arrays(P, R, horizon=20))
    p, r = workloads.grid(10, 5, 0.85)
    assert_same(mdps.grid_world(), mdps.from_arrays(p[0, 0], r[0, 0], horizon=100))


def test_a_uniform_policy_rarely_opens_the_lock():
    lock = mdps.combination_lock(5, 3)
    assert ql.evaluate(lock, np.full((6, 3), 1 / 3))[0, 0] == pytest.approx(3.0**-5)


def test_the_first_room_of_six_arms_ejects_only_the_fifth_action():
    p, r = ref.dense(mdps.six_arms())
    np.testing.assert_array_equal(r[0, 1], [50, 50, 50, 50, 0, 50])
    np.testing.assert_array_equal(p[0, 3, :, 0], [1, 1, 0, 1, 1, 1])


@pytest.mark.parametrize("seed", range(5))
def test_planning_matches_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    s, a, h = rng.integers(1, 6, 3)
    p, r = rng.dirichlet(np.ones(s), (h, s, a)), rng.normal(size=(h, s, a))
    mdp, (v, q) = mdps.from_arrays(p, r, horizon=h, start=np.ones(s) / s), ref.values(p, r)
    solution = ql.solve(mdp)
    np.testing.assert_allclose(solution.q, q)
    np.testing.assert_allclose(ql.evaluate(mdp, solution.policy), v)
    assert solution.value == pytest.approx(v[0].mean())
    for policy in (rng.integers(a, size=(h, s)), rng.dirichlet(np.ones(a), (h, s))):
        np.testing.assert_allclose(ql.evaluate(mdp, policy), ref.values(p, r, policy)[0])


@pytest.mark.parametrize("policy", [np.full((20, 6), 2), np.full((20, 6, 2), 0.4), np.zeros(5)])
def test_bad_policies(policy):
    with pytest.raises(ValueError, match="policy must"):
        ql.evaluate(mdps.river_swim(), policy)


@pytest.mark.parametrize(
    "transitions",
    [
        P.tolist(),
        np.broadcast_to(P, (20, *P.shape)),
        scipy.sparse.csr_matrix(P.reshape(12, 6)),
        scipy.sparse.coo_array(P),
        [scipy.sparse.csr_array(P[:, a]) for a in range(2)],
    ],
)
def test_the_fingerprint_follows_content_and_not_storage(transitions):
    assert_same(mdps.from_arrays(transitions, R, horizon=20, name="other"), mdps.river_swim())


def test_the_fingerprint_changes_with_each_part_of_the_content():
    changed = [
        (P[:, ::-1], R, 20, 0),
        (P, 2 * R, 20, 0),
        (P, R, 21, 0),
        (P, R, 20, 1),
        (P, R, 20, 0),
    ]
    prints = {
        mdps.from_arrays(p, r, horizon=h, start=s).fingerprint.tobytes() for p, r, h, s in changed
    }
    assert len(prints) == len(changed)


@pytest.mark.parametrize("third", [0.333, np.float32(1 / 3), jnp.float32(1 / 3)])
def test_rounded_rows_are_normalised(third):
    mdp = mdps.from_arrays(jnp.full((3, 1, 3), third), np.ones((3, 1), int), horizon=4)
    assert ql.solve(mdp).value == pytest.approx(4, abs=1e-12)


def test_a_large_sparse_input_stays_sparse():
    mdp = mdps.from_arrays([scipy.sparse.eye_array(200_000)], np.ones((200_000, 1)), horizon=2)
    assert mdp.probabilities.shape == (1, 200_000, 1, 1)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([0.9, 0], "sum to 0.9"),
        ([1.5, -0.5], "negative"),
        ([np.nan, 1], "NaN"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    p = np.full((4, 2, 3, 2), 0.5)
    p[3, 1, 2] = row
    with pytest.raises(ValueError, match=f"step 3, state 1, action 2, .*{cause}"):
        mdps.from_arrays(p, np.zeros((2, 3)), horizon=4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mdps.from_arrays(P[:5], R, horizon=3), "transitions must be"),
        (lambda: mdps.from_arrays(P, R.T, horizon=3), r"rewards must be \[S, A\]"),
        (lambda: mdps.from_arrays(P, R + np.inf, horizon=3), "reward is NaN or infinite"),
        (lambda: mdps.from_arrays(P, R, horizon=0), "horizon"),
        (lambda: mdps.from_arrays(P, R, horizon=3, start=6), "start"),
        (lambda: mdps.from_arrays(P, R, horizon=3, start=[0.5] * 6), "start"),
        (lambda: mdps.from_arrays([[[1]], [[1, 0]]], R, horizon=3), "rectangular"),
        (lambda: mdps.garnet(3, 2, 4), "branching"),
        (lambda: mdps.random(10**6, 4), "memory"),
        (lambda: mdps.grid_world(layout="S?G"), "character"),
        (lambda: mdps.stack([mdps.river_swim(4), mdps.river_swim(5)]), "one .S, A, H."),
        (lambda: mdps.from_gymnasium("CartPole-v1", horizon=5), "no table"),
        (
            lambda: mdps.from_gymnasium(
                gymnasium.make("Taxi-v4", fickle_passenger=True), horizon=5
            ),
            "fickle",
        ),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_outcomes_with_one_next_state_keep_their_own_rewards():
    cliff = mdps.from_gymnasium(gymnasium.make("CliffWalking-v1", is_slippery=True), horizon=5)
    outcomes = zip(cliff.next_states[0, 36, 0], cliff.rewards[0, 36, 0], strict=True)
    assert list(outcomes) == [(24, -1), (36, -100), (36, -1)]


def test_garnets_are_uniform_and_do_not_depend_on_count():
    many = mdps.garnet(5, 2, 3, count=500)
    assert_same(many[0], mdps.garnet(5, 2, 3))
    assert_same(many[7], mdps.garnet(5, 2, 3, count=8)[7])
    stacked = mdps.stack(many)
    sets, counts = np.unique(stacked.next_states.reshape(-1, 3), axis=0, return_counts=True)
    assert len(sets) == 10
    assert scipy.stats.chisquare(counts).pvalue > 1e-3
    assert scipy.stats.kstest(stacked.probabilities[..., 0].ravel(), "beta", (1, 2)).pvalue > 1e-3


def test_an_mdp_is_immutable_and_its_name_is_not_structure():
    one, other = (mdps.from_arrays(P, R, horizon=3, name=name) for name in "ab")
    assert jax.tree.structure(one) == jax.tree.structure(other)
    with pytest.raises(ValueError, match="read-only"):
        one.rewards[0] = 1
