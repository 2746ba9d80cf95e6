"""`ql.learner` and the plain run give the engine's numbers, and those of plain loops."""

from dataclasses import dataclass
from typing import NamedTuple

import cases
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference as ref
import scipy.stats

import qlucb_jax as ql
from qlucb_jax import agents
from qlucb_jax.measures.registry import as_measures
from qlucb_jax.plain import run as plain
from qlucb_jax.plain.state import Rules
from qlucb_jax.starts import as_start

MDP = cases.mdp()
SIZES = {"num_states": 4, "num_actions": 3, "horizon": 5}
RANGE = (MDP.rewards.min(), MDP.rewards.max())
K = 40


def learner(agent, **options):
    defaults = {"episodes": K, "stationary": True, "reward_range": RANGE}
    return ql.learner(agent, **SIZES | defaults | options)


def logged(count, seed=0, shortest=1):
    """Episodes of random actions and lengths, with rewards in [-1, 3]."""
    rng = np.random.default_rng(seed)
    for length in rng.integers(shortest, 6, count):
        states = rng.integers(4, size=length + 1)
        yield states[:-1], rng.integers(3, size=length), rng.uniform(-1, 3, length), states[1:]


@dataclass(frozen=True)
class Every(agents.PhasedAgent):
    period: float = 7

    def phase(self, episode, problem):
        return self.agent

    def restarts(self, episode):
        return (episode - 1) % self.period == 0


PLAIN_CASES = cases.BUILT_IN | {
    "restarts": {"agents": Every(agents.UCBVI(0.3)), "start": cases.OWN_CODE["own-start"]["start"]}
}
RANDOM = ("UCBHoeffding", "RandQL", "PSRL", "RLSVI")


@pytest.mark.slow
@pytest.mark.parametrize("name", PLAIN_CASES)
def test_the_engine_the_plain_run_and_the_learner_agree(name):
    options = {"measure": cases.MEASURES, "start": None} | PLAIN_CASES[name]
    agent = options.pop("agents")
    options["measure"] = {*options["measure"], "tables", "trajectories", "gap_regret"} - {"state"}
    run = ql.run(agent, MDP, episodes=K, seeds=[3, 7], record="all", **options)
    run = run.isel(agent=0, mdp=0, seed=1)

    rules = Rules(agent, as_measures(options["measure"]), as_start(options["start"], 4))
    with jax.enable_x64(True):
        play = jax.jit(plain.run, static_argnums=4)
        played = play(rules, MDP, jax.random.key_data(ql.key(7)), np.arange(1, K + 1), K)
    assert played.variables.keys() == set(run.data_vars)
    for variable, values in played.variables.items():
        tolerance = 1e-5 if name in RANDOM or variable == "regret" else 1e-9  # float32 inside
        np.testing.assert_allclose(values, run[variable], tolerance, tolerance, err_msg=variable)

    if name not in RANDOM:
        stepwise = learner(agent)
        state = stepwise.init(ql.key(0))
        episodes = (run[x].values for x in ("states", "actions", "step_rewards", "next_states"))
        for episode in zip(*episodes, strict=True):
            if name != "EpsilonGreedy":
                chosen = [stepwise.act(state, h, x) for h, x in enumerate(episode[0])]
                assert chosen == episode[1].tolist()
            state = stepwise.update(state, *episode)
        assert jax.tree.structure(state) == jax.tree.structure(played.state)
        for table, expected in zip(
            *(jax.tree.leaves(each.agent_state) for each in (state, played.state)), strict=True
        ):
            np.testing.assert_allclose(table, expected, rtol=1e-12, atol=1e-12)


def test_each_run_may_restart_at_its_own_period():
    inner = agents.OptQL(0.1)
    both = ql.run([Every(inner, 7), Every(inner, 11)], MDP, episodes=K, seeds=2, measure="tables")
    np.testing.assert_array_equal(both.visits.sum(("state", "action"))[:, 0, 0, 0], [K % 7, K % 11])


@pytest.mark.parametrize(
    ("agent", "loop", "settings"),
    [
        (agents.UCBHoeffding(0.01), ref.Hoeffding, {"c1": 0.01}),
        (agents.Doubling(agents.UCBHoeffding(0.01)), ref.Doubling, {"c1": 0.01}),
        (agents.UCBBernstein(0.01), ref.Bernstein, {"cb": 0.02, "ch": 0.02}),
        (agents.OptQL(0.3), ref.OptQL, {"scale": 0.3, "outside": False}),
        (agents.EpsilonGreedy(0.2), ref.EpsilonGreedy, {"epsilon": 0.2}),
        (agents.UCBMQ(), ref.UCBMQ, {}),
        (agents.UCBVI(pooled=True), ref.UCBVI, {"pooled": True}),
        (agents.UCBVI(0.005, "bernstein"), ref.UCBVI, {"scale": 0.005, "bonus": "bernstein"}),
        (agents.GreedyUCBVI(), ref.GreedyUCBVI, {}),
        (agents.GreedyUCBVI(pooled=True), ref.GreedyUCBVI, {"pooled": True}),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_off_policy_and_shortened_episodes_match_a_plain_loop(agent, loop, settings):
    stepwise = learner(agent, episodes=120, reward_range=(-1, 3))
    state = stepwise.init(ql.key(0))
    expected = loop(MDP, 120, **settings)
    for k, (x, a, r, y) in enumerate(logged(120), 1):
        state = stepwise.update(state, x, a, r, y)
        expected.policy(k)
        expected.learn(list(zip(range(len(x)), x, a, (r + 1) / 4, y, strict=True)), zero=1 / 4)
    np.testing.assert_allclose(state.q, expected.q, rtol=1e-9)
    np.testing.assert_allclose(state.v, expected.v, rtol=1e-9)
    np.testing.assert_array_equal(state.visits, expected.n)


def test_an_ended_episode_is_worth_nothing_in_the_users_units():
    stepwise = learner(agents.UCBHoeffding(0.0), reward_range=(-10, 10))
    state = stepwise.update(stepwise.init(ql.key(0)), [2], [1], [-4], [0])
    assert state.q[0, 2, 1] * 20 - 10 * 5 == pytest.approx(-4)


def test_psrl_draws_the_end_as_one_more_next_state(x64):
    sizes = {"num_states": 1, "num_actions": 1, "horizon": 2}
    stepwise = ql.learner(agents.PSRL(), **sizes, reward_range=(-1, 1))

    def after_two_endings(key):
        state = stepwise.init(key)
        for _ in range(2):
            state = stepwise.update(state, [0], [0], [1.0], [0])
        return state.q[0, 0, 0]

    found = jax.jit(jax.vmap(after_two_endings))(jax.random.split(ql.key(0), 20_000))
    rng = np.random.default_rng(0)
    ends = rng.beta(2, 1, 20_000)
    expected = rng.beta(3, 1, 20_000) + ends / 2 + (1 - ends) * rng.random(20_000)
    assert scipy.stats.ks_2samp(found, expected).pvalue > 1e-4


def test_it_composes_with_jit_vmap_and_scan(x64):
    episodes = list(logged(20))
    lengths = np.array([len(x) for x, *_ in episodes])
    padded = [
        np.stack([np.pad(x, (0, 5 - len(x)), constant_values=9) for x in column])
        for column in zip(*episodes, strict=True)
    ]

    def learn(c1, log):
        stepwise = learner(agents.UCBHoeffding(c1), reward_range=(-1, 3))

        def one(state, episode):
            action = stepwise.act(state, 0, 1)
            return stepwise.update(state, *episode[:4], length=episode[4]), action

        return jax.lax.scan(one, stepwise.init(ql.key(0)), (*log, lengths))

    batched = jax.jit(jax.vmap(learn, (0, None)))
    states, actions = batched(np.array([0.1, 0.01]), padded)
    stepwise = learner(agents.UCBHoeffding(0.01), reward_range=(-1, 3))
    state = stepwise.init(ql.key(0))
    for episode, action in zip(episodes, actions[1], strict=True):
        assert stepwise.act(state, 0, 1) == action
        state = stepwise.update(state, *episode)
    np.testing.assert_allclose(states.q[1], state.q, rtol=1e-12)

    padded[1][-1, 0] = 3
    assert np.isnan(batched(np.array([0.1, 0.01]), padded)[0].q).any()


def test_it_goes_on_from_a_simulation_or_a_table(x64):
    agent = agents.OptQL(0.1)
    stepwise = learner(agent)
    shorter = ql.simulate(agent, MDP, ql.key(1), K - 1, record=1, measure="trajectories")
    longer = ql.simulate(agent, MDP, ql.key(1), K, record=1, measure="trajectories")
    last = (longer.measures[x][0] for x in ("states", "actions", "step_rewards", "next_states"))
    np.testing.assert_allclose(stepwise.update(shorter.state, *last).q, longer.state.q, rtol=1e-12)

    warm = stepwise.init(ql.key(0), q=longer.state.q)
    np.testing.assert_array_equal(warm.policy, longer.state.policy)
    np.testing.assert_array_equal(warm.v, longer.state.v)
    assert not warm.visits.any()


def test_a_stochastic_policy_acts_by_its_probabilities():
    stepwise = learner(agents.EpsilonGreedy(0.3))
    state = stepwise.update(stepwise.init(ql.key(0)), [0], [1], [RANGE[1]], [0])
    with pytest.raises(ValueError, match="pass act a new key"):
        stepwise.act(state, 0, 0)
    actions = [stepwise.act(state, 0, 0, key) for key in jax.random.split(ql.key(0), 1000)]
    assert scipy.stats.chisquare(np.bincount(actions), [100, 800, 100]).pvalue > 1e-4


def test_without_jit_an_agent_sees_plain_numbers():
    seen = []

    @dataclass(frozen=True)
    class Printing(agents.OptQL):
        def update_cell(self, cell, visit):
            seen.append((int(visit.step), float(visit.t), float(cell["q"])))
            return super().update_cell(cell, visit)

    mdp = ql.mdps.river_swim(2, 2)
    with jax.disable_jit():
        stepwise = ql.learner(Printing(), num_states=2, num_actions=2, horizon=2)
        stepwise.update(stepwise.init(ql.key(0)), [0, 1], [1, 1], [0, 1], [1, 1])
        assert seen == [(0, 1, 2), (1, 1, 1)]
        with jax.enable_x64(True):
            found = ql.simulate(Printing(), mdp, ql.key(5), 4).measures["regret"]
    assert len(seen) == 2 + 4 * 2
    expected = ql.run(agents.OptQL(), mdp, episodes=4, seeds=[5]).regret[0, 0, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


class Fixed(NamedTuple):
    policy: jax.Array


@dataclass(frozen=True)
class Idle(agents.EpisodeAgent):
    def init(self, problem, key):
        return Fixed(jnp.zeros((5, 4), int))

    def update(self, state, trajectory, problem, key):
        return state


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda it, state: it.update(state, [4], [0], [0], [0]), "states .* 0 to 3, got 4"),
        (lambda it, state: it.update(state, [0], [-1], [0], [0]), "actions .* 0 to 2"),
        (lambda it, state: it.update(state, [0], [0], [0], [0.5]), "next_states"),
        (lambda it, state: it.update(state, [0], [0], [7], [0]), "reward 7 at step 0"),
        (lambda it, state: it.update(state, [0], [0], [np.nan], [0]), "reward nan"),
        (lambda it, state: it.update(state, [0, 1], [0], [0], [0]), "one of each"),
        (lambda it, state: it.update(state, *[[0] * 6] * 4), "steps in an episode"),
        (lambda it, state: it.update(state, *[[]] * 4), "steps in an episode"),
        (lambda it, state: it.update(state, *[[0]] * 4), "handles_endings"),
        (lambda it, state: it.update(None, *[[0]] * 4), "state must come from"),
        (lambda it, state: it.act(state, 5, 0), "step .* 0 to 4"),
        (lambda it, state: it.act(state, 0, 4), "state x"),
        (lambda it, state: it.init(0), "key must be"),
        (lambda it, state: it.init(ql.key(0), q=np.zeros((5, 4, 3))), "keeps no Q"),
        (lambda it, state: jax.jit(it.init)(ql.key(0)), "64-bit mode"),
        (lambda *_: learner(agents.UCBHoeffding(), episodes=None), "pass episodes="),
        (lambda *_: learner(agents.UCBVI(pooled=True), stationary=False), "pooled"),
        (lambda *_: learner(Idle(), reward_range=(1, 0)), "reward_range"),
        (lambda *_: learner(agents.OptQL()).init(ql.key(0), q=np.zeros(3)), r"\[H, S, A\]"),
    ],
)
def test_bad_input_is_refused(call, message):
    stepwise = learner(Idle())
    with pytest.raises(ValueError, match=message):
        call(stepwise, stepwise.init(ql.key(0)))


def test_traced_lengths_narrow_integers_and_another_learners_state(x64):
    sizes = {"num_states": 300, "horizon": 3}
    learner = ql.learner(agents.OptQL(), num_actions=4, stationary=np.True_, **sizes)
    state = learner.init(ql.key(0))
    episode = np.uint8([200, 7]), np.uint8([3, 0]), np.zeros(2), np.uint8([7, 255])
    update = jax.jit(learner.update)
    after = update(state, *episode, length=2)
    assert np.argwhere(after.visits).tolist() == [[0, 200, 3], [1, 7, 0]]
    assert np.isfinite(after.q).all()
    for length in (0, 3):
        assert np.isnan(update(state, *episode, length=length).q).any()

    narrower = ql.learner(agents.OptQL(), num_actions=2, **sizes).init(ql.key(0))
    with pytest.raises(ValueError, match="must come from this learner"):
        learner.update(narrower, *episode)
