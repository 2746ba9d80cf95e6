"""Every random draw follows its law."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference as ref
import scipy.stats

import qlucb_jax as ql
from qlucb_jax import agents, sampling, variates
from qlucb_jax.engine.outcomes import Sampler

pytestmark = pytest.mark.usefixtures("x64")
LEVEL = 1e-4


def fits(counts, probabilities):
    counts, probabilities = np.asarray(counts), np.asarray(probabilities)
    possible = probabilities > 0
    assert not counts[~possible].any()
    return (
        scipy.stats.chisquare(counts[possible], counts.sum() * probabilities[possible]).pvalue
        > LEVEL
    )


def trajectories(agent, mdps, episodes, seeds, **options):
    return ql.run(
        agent, mdps, episodes=episodes, seeds=seeds, measure="trajectories", record="all", **options
    )


def test_transitions_and_starts():
    rng, start = np.random.default_rng(0), [0.1, 0, 0.2, 0.3, 0, 0.15, 0.25]
    p = (
        rng.dirichlet(np.ones(7), (3, 7, 1)) * (rng.random((3, 7, 1, 7)) < 0.7)
        + 0.1 * np.eye(7)[:, None]
    )
    p /= p.sum(-1, keepdims=True)
    run = trajectories(
        agents.UCBHoeffding(),
        ql.mdps.from_arrays(p, np.zeros((7, 1)), horizon=3, start=start),
        200,
        1000,
    )
    x, y = run.states.values.reshape(-1, 3), run.next_states.values.reshape(-1, 3)
    np.testing.assert_array_equal(x[:, 1:], y[:, :-1])
    assert fits(np.bincount(x[:, 0]), start)
    assert not fits(np.bincount(x[:, 0]), np.add(start, [0.01, 0, -0.01, 0, 0, 0, 0]))
    for h in range(3):
        for state in np.unique(x[:, h]):
            assert fits(np.bincount(y[x[:, h] == state, h], minlength=7), p[h, state, 0])


def test_the_extreme_draws_pick_possible_outcomes_and_resolve_32_bits():
    p = np.array([[0, 2.0**-32, 0.5, 0.5 - 2.0**-32, 0], [0, 0, 1, 0, 0], *np.eye(5)[:3]])
    mdp = ql.mdps.from_arrays(p[:, None], np.zeros((5, 1)), horizon=1)
    sampler = Sampler(jnp.asarray(mdp.thresholds))
    rows, draws = np.uint32([0, 0, 0, 1, 1]), np.uint32([0, 1, 2**32 - 1, 0, 2**32 - 1])
    np.testing.assert_array_equal(
        sampler.flatten(mdp.next_states)[sampler.pick(jnp.asarray(rows), draws)], [1, 2, 3, 2, 2]
    )


def coins(bias=0.0):
    return ql.mdps.from_arrays(np.full((2, 1, 2), 0.5), [[0], [bias]], horizon=8)


def test_streams_are_independent_across_steps_episodes_seeds_and_mdps():
    flips = trajectories(agents.UCBHoeffding(), [coins(), coins(0.1)], 100, 200).next_states.values[
        0
    ]
    for axis in range(4):
        pairs = 2 * np.delete(flips, 0, axis) + np.delete(flips, -1, axis)
        assert fits(np.bincount(pairs.ravel()), [0.25] * 4)


def test_agents_share_the_environments_stream():
    flips = trajectories(
        [agents.UCBHoeffding(), agents.EpsilonGreedy()], coins(), 100, 200
    ).next_states
    np.testing.assert_array_equal(flips[0], flips[1])


def test_splitmix_matches_its_published_outputs():
    outputs = sampling.draws(jnp.uint64(1234567), jnp.arange(3)).tolist()
    assert outputs == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_epsilon_greedy_plays_its_stochastic_policy():
    mdp = ql.mdps.from_arrays(np.ones((1, 3, 1)), [[1, 0, 0]], horizon=1)
    first, second = (
        trajectories(agents.EpsilonGreedy(0.3), mdp, 2, 30_000).actions.values.reshape(-1, 2).T
    )
    assert fits(np.bincount(first), [1 / 3] * 3)
    assert fits(np.bincount(second[first == 0]), [0.8, 0.1, 0.1])


@pytest.mark.parametrize(
    "agent", [agents.UCBHoeffding(0.0, ties="random"), agents.UCBVI(0.0, ties="random")]
)
def test_random_ties_are_uniform_among_the_best(agent):
    mdp = ql.mdps.from_arrays(np.ones((1, 3, 1)), [[0, 0, 0]], horizon=1)
    first, second = trajectories(agent, mdp, 2, 20_000).actions.values.reshape(-1, 2).T
    table = np.full((3, 3), 1 / 9) if isinstance(agent, agents.UCBVI) else (1 - np.eye(3)) / 6
    assert fits(np.bincount(3 * first + second, minlength=9), table.ravel())


def test_gamma_and_normal_draws():
    shapes = np.array([0.01, 1 / 6, 1, 2.5, 40, 1e4, 1e7])
    logs = jax.jit(variates.log_gamma)(ql.key(0), np.tile(shapes, (100_000, 1)))
    for shape, column in zip(shapes, np.asarray(logs, float).T, strict=True):
        assert scipy.stats.kstest(column, "loggamma", (shape,)).pvalue > LEVEL
    assert scipy.stats.kstest(np.asarray(logs)[:, 2], "loggamma", (1.03,)).pvalue < LEVEL
    assert abs(scipy.stats.spearmanr(logs).statistic - np.eye(7)).max() < 0.015
    assert scipy.stats.kstest(variates.normal(ql.key(1), (400_000,)), "norm").pvalue > LEVEL


PROBLEM, DRAWS = agents.Problem(2, 2, 1, True), 20_000


def plans(agent):
    """Q[:, 0, 0] after one episode that went 0 → 1 → 1 and paid 0.25 and 1, for many keys."""
    played = agents.Trajectory(
        jnp.int32([0, 1]), jnp.int32([0, 0]), jnp.array([0.25, 1]), jnp.int32([1, 1])
    )

    def once(key):
        return agent.update(agent.init(PROBLEM, key), played, PROBLEM, key).q[0, 0, 0]

    return jax.jit(jax.vmap(once))(jax.random.split(ql.key(0), DRAWS))


def test_psrl_draws_from_the_posterior():
    rng = np.random.default_rng(0)
    heads, stay = rng.random(DRAWS) < 0.25, rng.beta(0.5, 1.5, DRAWS)
    expected = (
        rng.beta(1 + heads, 2 - heads)
        + stay * rng.random(DRAWS)
        + (1 - stay) * rng.beta(2, 1, DRAWS)
    )
    assert scipy.stats.ks_2samp(plans(agents.PSRL()), expected).pvalue > LEVEL
    assert scipy.stats.ks_2samp(plans(agents.PSRL(prior_count=5)), expected).pvalue < LEVEL


def test_rlsvi_adds_the_stated_noise():
    rng = np.random.default_rng(0)
    following = np.minimum(2, 1 + rng.normal(0, 0.5**0.5 + 1 / 2, DRAWS))
    expected = 0.25 + following + rng.normal(0, 0.5**0.5 + 1, DRAWS)
    assert scipy.stats.ks_2samp(plans(agents.RLSVI()), expected).pvalue > LEVEL
    variance = 2 * 2**3 * np.log(2 * 2 * 2 * 1 * 2) / (2 * 2)
    found = plans(agents.RLSVI(noise="theorem"))
    assert (
        scipy.stats.kstest(found, scipy.stats.norm(1.25, np.sqrt(2 * variance)).cdf).pvalue > LEVEL
    )


def test_randql_moves_by_beta_steps():
    mdp, rng = ql.mdps.from_arrays(np.ones((1, 1, 1)), [[0.2]], horizon=2), np.random.default_rng(0)
    agent = agents.RandQL(ensemble=3, prior_count=0.5, kappa=2)
    found = ql.run(agent, mdp, episodes=3, seeds=DRAWS, measure="tables").q.values[0, 0, :, :, 0, 0]
    cap = np.array([2.0, 1.0])
    ensemble, q = np.tile(cap, (3, DRAWS, 1)), np.tile(cap, (DRAWS, 1))
    for t in (1, 2, 3):
        n, target = t + 2 * 0.5, 0.2 + np.column_stack([q[:, 1], np.zeros(DRAWS)])
        p, w = rng.beta(n, 0.5, ensemble.shape), rng.beta(3 / 2, n / 2, ensemble.shape)
        ensemble += w * (p * target + (1 - p) * cap - ensemble)
        q = np.minimum(q, ensemble.max(0))
    assert (scipy.stats.ks_2samp(found, q).pvalue > LEVEL).all()


def test_an_adversary_sees_only_the_previous_policy_of_a_sampling_agent():
    mdp, agent = ql.mdps.random(5, 3, horizon=3), agents.PSRL()

    class Policy(ql.measures.Measure):
        def init(self, context):
            return context.agent_state.policy

        def update(self, state, episode, context):
            return episode.policy

        def report(self, state, context):
            return {"policy": state}

    found = ql.simulate(
        agent, mdp, ql.key(0), 30, measure=[Policy(), "trajectories"], start="adversarial"
    ).measures
    losses = [ql.solve(mdp).v[0] - ql.evaluate(mdp, policy)[0] for policy in found["policy"]]
    np.testing.assert_array_equal(
        found["states"][:, 0], [0, *ref.first_best(np.array(losses[:-1]))]
    )
