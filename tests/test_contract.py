"""What every agent, built in or the user's own, must satisfy."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import lock
import numpy as np
import pytest
import reproduce

import qlucb_jax as ql
from qlucb_jax import agents

MDP = ql.mdps.with_bernoulli_rewards(ql.mdps.garnet(4, 3, 2, horizon=4))
EVERY_AGENT = [
    (agents.UCBHoeffding(0.01, planned_episodes=80, ties="random"), {"c1": 0.02}),
    (agents.UCBBernstein(0.01, planned_episodes=80), {"bonus_scale": 0.02}),
    (agents.Doubling(agents.UCBHoeffding(0.01)), {"agent": agents.UCBHoeffding(0.02)}),
    (agents.EpsilonGreedy(), {"epsilon": 0.3}),
    (agents.OptQL(), {"bonus_scale": 0.5}),
    (agents.UCBMQ(), {"bonus_scale": 0.5}),
    (agents.RandQL(), {"kappa": 2}),
    (agents.UCBVI(), {"bonus_scale": 0.5}),
    (agents.GreedyUCBVI(), {"bonus_scale": 0.5}),
    (agents.PSRL(prior_count=0.25), {"prior_count": 2}),
    (agents.RLSVI(), {"bonus_scale": 0.5}),
    (agents.OPSRL(ensemble=2), {"prior_count": 3}),
    (agents.Restarting(agents.QEarlySettled(0.01), 30), {"period": 20}),
]
SLOW_TO_COMPILE = (agents.ModelAgent, agents.RandQL, agents.Restarting)


@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        pytest.param(
            agent,
            changes,
            id=type(agent).__name__,
            marks=[pytest.mark.slow] * isinstance(agent, SLOW_TO_COMPILE),
        )
        for agent, changes in EVERY_AGENT
    ],
)
def test_contract(agent, changes, tmp_path, compilations):
    def run(agent, out, episodes=80, seeds=400):
        measure = ("regret", "gap_regret", "reward", "state")
        return ql.run(
            agent,
            MDP,
            episodes=episodes,
            seeds=seeds,
            measure=measure,
            record="all",
            out=tmp_path / out,
        )

    whole = run(agent, "whole")
    last = whole.isel(episode=-1)
    for estimate in (last.gap_regret, 80 * last.v_star - last.reward):
        errors = estimate - last.regret
        assert abs(errors.mean()) < 4 * errors.std() / 20

    before = len(compilations)
    run(agent, "halves", episodes=37)
    assert run(agent, "halves").identical(whole)
    assert (
        run(dataclasses.replace(agent, **changes), "other").regret.values != whole.regret.values
    ).any()
    assert len(compilations) == before

    alone = run(agent, "alone", seeds=[7])
    np.testing.assert_allclose(
        alone.to_dataarray()[..., 0, :], whole.to_dataarray()[..., 7, :], rtol=1e-6
    )


@pytest.mark.parametrize("name", reproduce.RLBERRY)
def test_rlberrys_figures(name):
    agent, theirs, their_error = reproduce.RLBERRY[name]
    ours, error = reproduce.shortfall(agent, seeds=256)
    assert abs(ours - theirs) < 4 * np.hypot(error, their_error)


@pytest.mark.slow
def test_only_epsilon_greedy_takes_exponential_time_on_the_lock():
    short, long = lock.learning_times(5, 1000, seeds=32), lock.learning_times(11, 20_000, seeds=32)
    epsilon_greedy, ucb = long / short
    assert epsilon_greedy > 2**6 / 3
    assert ucb < (11 / 5) ** 3


@dataclass(frozen=True)
class Counting(agents.CellAgent):
    """Q is minus the visits, a state counts its own, and a cell copies the next state's count."""

    def initial_cell(self, step, problem):
        return {"q": 0, "copied": -1}

    def update_cell(self, cell, visit):
        return {"q": -visit.t, "copied": visit.next_entries["count"]}

    def initial_entries(self, step, problem):
        return {"count": 10 * step}

    def update_entries(self, best_q, visit):
        return {"count": visit.entries["count"] + 1}


def test_a_users_agent_sees_start_of_episode_entries(x64):
    mdp = ql.mdps.from_arrays(np.ones((1, 2, 1)), [[0, 0]], horizon=3)
    state = ql.simulate(Counting(), mdp, ql.key(0), 3).state
    np.testing.assert_array_equal(state.entries["count"][:, 0], [3, 13, 23])
    np.testing.assert_array_equal(state.cells["copied"][:, 0], [[12, 11], [22, 21], [0, 0]])


class Fixed(NamedTuple):
    policy: jax.Array


@dataclass(frozen=True)
class Uniform(agents.EpisodeAgent):
    weight: float = 1 / 3

    def init(self, problem, key):
        return Fixed(jnp.full((problem.horizon, problem.num_states, 3), self.weight))

    def update(self, state, trajectory, problem, key):
        return state


def test_a_users_stochastic_policy_is_evaluated_exactly():
    gap = ql.solve(MDP).value - ql.evaluate(MDP, np.full((4, 3), 1 / 3))[0, 0]
    assert ql.run(Uniform(), MDP, episodes=1000, seeds=1, record=1).regret.item() == pytest.approx(
        1000 * gap
    )
    with pytest.raises(ValueError, match="do not sum to 1"):
        ql.run(Uniform(0.5), MDP, episodes=1000, seeds=1, record=1)
    with pytest.raises(ValueError, match="needs a field `q`"):
        ql.run(Uniform(), MDP, episodes=5, seeds=1, measure="tables")


@pytest.mark.parametrize(
    ("base", "method", "broken", "message"),
    [
        (Counting, "initial_cell", lambda *_: {"value": 0}, 'initial_cell .* scalar under "q"'),
        (
            Counting,
            "update_cell",
            lambda _, cell, visit: cell["q"],
            "update_cell .* must return a dict",
        ),
        (Counting, "update_cell", lambda *_: {"q": 0}, "update_cell .* must return .*copied"),
        (
            Counting,
            "update_cell",
            lambda _, cell, visit: cell if visit.t > 1 else {},
            "jnp.where",
        ),
        (Counting, "update_cell", lambda _, cell, visit: cell | {"q": 0 / (visit.t - 1)}, "NaN"),
        (Counting, "act", lambda _, q, key: q.max(), "act .* integer actions"),
        (Counting, "act", lambda _, q, key: q.argmax() + 3, "out of range"),
        (Uniform, "init", lambda *_: (), "init .* field `policy`"),
        (
            Uniform,
            "update",
            lambda _, state, *more: Fixed(state.policy[0]),
            "update .* must return",
        ),
    ],
)
def test_breaking_the_protocol_says_how(base, method, broken, message):
    with pytest.raises(ValueError, match=message):
        ql.run(type("Broken", (base,), {method: broken})(), MDP, episodes=1, seeds=1)


def test_mistakes_that_would_be_silent_are_errors():
    class Undecorated(Uniform):
        weight: float = 0.2

    class Undeclared(ql.measures.Measure):
        def report(self, state, context):
            return {"copy": context.regret}

    with pytest.raises(ValueError, match="@dataclass"):
        Undecorated()
    with pytest.raises(ValueError, match="needs_regret"):
        ql.run(Uniform(), MDP, episodes=1, seeds=1, measure=[Undeclared(), "regret"])


def test_a_start_out_of_range_is_an_error():
    with pytest.raises(ValueError, match="start returned a state"):
        ql.run(agents.OptQL(), MDP, episodes=5, seeds=1, start=lambda view: view.episode)
