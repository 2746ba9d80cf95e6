"""Rules that read a whole row, and agents that wrap others."""

import dataclasses
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference as ref
from test_methods import METHODS, assert_like_the_plain_run, force, random_mdps
from test_replay import assert_agrees, play

import qlucb_jax as ql
from qlucb_jax import agents, engine

MDP = ql.mdps.garnet(4, 3, 2, horizon=3)
SIZES = {"num_states": 4, "num_actions": 3, "horizon": 3}
HOEFFDING = agents.UCBHoeffding(0.01, planned_episodes=150)


@dataclass(frozen=True)
class Nosy(agents.CellAgent):
    """It plays the least tried action, and writes down all that it is shown."""

    def initial_cell_at(self, step, state, action, problem):
        return {"q": 100 * step + 10 * state + action, "seen": jnp.zeros(3)}

    def initial_entries(self, step, problem):
        return {"before": 0, "rise": 0, "ahead": 0}

    def pass_back(self, entries, reward, next_entries):
        return entries | {"ahead": reward + next_entries["ahead"]}

    def update_cell(self, cell, visit):
        seen = [visit.episode, visit.row.visits.sum(), visit.next_entries["ahead"]]
        return {"q": cell["q"] + 1 + visit.is_last, "seen": jnp.array(seen)}

    def update_from_row(self, row, visit):
        rise = row.cells["q"].sum() - visit.row.cells["q"].sum()
        return row.entries | {"before": visit.row.visits.sum(), "rise": rise}

    def act_on_row(self, row, key):
        return row.visits.argmin()

    def report_counters(self, state, problem):
        return {"tried": (state.visits > 0).sum()}


@pytest.mark.parametrize("seeds", [1, 200])
def test_a_rule_sees_its_row_the_episode_and_the_later_steps(seeds):
    mdp = ql.mdps.from_arrays(np.eye(2)[[[1, 1], [1, 1]]], [[0.1, 0.2], [0.3, 0.4]], horizon=3)
    measure = ("table_history", "counters", "global_switches")
    run = ql.run(Nosy(), mdp, episodes=3, seeds=seeds, measure=measure).isel(agent=0, mdp=0, seed=0)
    np.testing.assert_array_equal(run.tried, [3, 6, 6])
    np.testing.assert_array_equal(run.global_switches, [1, 2, 3])
    np.testing.assert_array_equal(run.q_history[0, 2], [[200, 201], [212, 211]])
    last = run.isel(episode=-1)
    np.testing.assert_array_equal(last.q_history[:2, 1], [[10, 11], [112, 112]])
    np.testing.assert_allclose(last.cell_seen_history[0, 0], [[3, 2, 0.6], [2, 1, 0.8]])
    np.testing.assert_array_equal(last.state_before_history, [[2, 0], [0, 2], [0, 2]])
    np.testing.assert_array_equal(last.state_rise_history, [[1, 0], [0, 1], [0, 2]])
    assert last.cell_seen_history.dims[:3] == ("step", "state", "action")


@dataclass(frozen=True)
class Rotating(agents.OptQL):
    acts_by_episode = True

    def act_on_row(self, row, key):
        return (row.episode // 9 + row.state + jax.random.bernoulli(key, 0.02)) % len(row.visits)


def warm(agent, states, actions, horizon, count=5):
    learner = ql.learner(agent, num_states=states, num_actions=actions, horizon=horizon)
    state = learner.init(ql.key(0))
    for x, a, y in np.random.default_rng(0).integers(
        [[states], [actions], [states]], size=(count, 3, horizon)
    ):
        state = learner.update(state, x, a, a / actions, y)
    return agents.WarmStart(agent, state)


@pytest.mark.parametrize(
    ("method", "make"),
    [
        ("kernel", lambda *_: agents.AMB(0.003, planned_episodes=150)),
        ("gpu", lambda *sizes: agents.Restarting(warm(HOEFFDING, *sizes), 23)),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("lazy", lambda *_: Rotating()),
                ("blocks", lambda *_: Nosy()),
                ("lazy kernel", lambda *_: agents.UCBAdvantage(0.01, reference_visits=9)),
                ("blocks", lambda *_: agents.Restarting(agents.Doubling(agents.UCB2(0.01)), 40)),
                ("blocks", lambda *sizes: agents.Restarting(warm(agents.UCBVI(), *sizes), 40)),
            ]
        ),
    ],
)
def test_the_engine_plays_as_the_plain_run(monkeypatch, method, make):
    force(monkeypatch, **METHODS[method])
    mdps = list(random_mdps(np.random.default_rng(len(method)), 18, 3, 4, widths=[2, 1]))
    assert_like_the_plain_run(make(18, 3, 4), mdps)


def test_a_warm_start_goes_on_as_a_loop_that_had_learned_the_same():
    learner = ql.learner(HOEFFDING, **SIZES)
    state = learner.init(ql.key(0))
    loop = ref.Hoeffding(MDP, 150, c1=0.01)
    for x, a in np.random.default_rng(0).integers(3, size=(30, 2, 4)):
        steps = x[:3], a[:3], a[1:] / 2, x[1:]
        state = learner.update(state, *steps)
        loop.learn(list(zip(range(3), *steps, strict=True)))
    run = play(agents.WarmStart(HOEFFDING, state), MDP)
    assert_agrees(loop, MDP, run)
    assert run.visits.sum() == 3 * 180


def test_starting_from_q_star_costs_nothing_until_it_is_forgotten():
    mdp = ql.mdps.combination_lock(3, 3)
    agent = agents.UCBHoeffding(0, planned_episodes=1)
    solved = ql.learner(agent, **SIZES).init(ql.key(0), q=ql.solve(mdp).q)
    rivals = {
        "every period": agents.Restarting(agents.WarmStart(agent, solved), 5),
        "the first": agents.WarmStart(agents.Restarting(agent, 5), solved),
    }
    regret = ql.run(rivals, mdp, episodes=10, seeds=1).regret[:, 0, 0]
    assert not regret[0].any()
    assert regret[1, 4] == 0 < regret[1, 5]


def test_a_warm_start_of_other_tables_is_refused():
    state = ql.learner(agents.OptQL(), **SIZES).init(ql.key(0))
    for agent, mdp, table in [
        (agents.ULCB(), MDP, "cells.lower"),
        (agents.OptQL(), ql.mdps.river_swim(), "q"),
        (agents.UCBVI(), MDP, "arrivals"),
    ]:
        with pytest.raises(ValueError, match=f"WarmStart does not suit .* '{table}'"):
            ql.run(agents.WarmStart(agent, state), mdp, episodes=1, seeds=1)


def test_periods_are_swept_in_one_program_and_a_schedule_restarts_too(compilations):
    decaying = agents.EpsilonGreedy(optax.linear_schedule(1, 0, 4))
    rivals = ql.grid(agents.Restarting, agent=decaying, period=[4, 7])
    options = {"episodes": 15, "seeds": 2, "measure": "episode_gap"}
    ql.run(ql.grid(agents.Restarting, agent=decaying, period=[2, 3]), MDP, **options)
    compilations.clear()
    results = ql.run(rivals, MDP, **options)
    assert not compilations
    uniform = ql.solve(MDP).value - ql.evaluate(MDP, np.full((4, 3), 1 / 3))[0, 0]
    is_fresh = np.isclose(results.episode_gap[:, 0, 0], uniform, rtol=1e-5)
    np.testing.assert_array_equal(is_fresh, np.arange(15) % results.period.values[:, None] == 0)


@pytest.mark.lowest
def test_a_policy_that_a_restart_discards_is_no_switch():
    rivals = ql.grid(agents.Restarting, agent=agents.AMB(0.002), period=[1, 2])
    results = ql.run(rivals, MDP, episodes=30, seeds=2, measure=["switches", "global_switches"])
    assert not results.switches[0].any()
    np.testing.assert_array_equal(results.global_switches[1, 0, 0], np.arange(1, 31))
    (_, tile, *_), program = list(engine.PROGRAMS.kept.items())[-1]
    assert tile.in_one_kernel == ("jit(kernel)" in program.compiled.as_text())


def test_a_planner_is_not_started_from_episodes_that_ended_early():
    learner = ql.learner(agents.UCBVI(), **SIZES)
    state = learner.update(learner.init(ql.key(0)), [0], [0], [0.5], [1])
    with pytest.raises(ValueError, match="ended early"):
        agents.WarmStart(agents.UCBVI(), state)


def test_a_phased_agent_passes_on_the_planned_episodes():
    @dataclass(frozen=True)
    class Halves(agents.PhasedAgent):
        def restarts(self, episode):
            return episode == 11

    def planned(agent):
        return agent.planning_for(20).agent.planned_episodes

    inner = dataclasses.replace(HOEFFDING, planned_episodes=None)
    assert planned(Halves(inner)) == 20
    assert planned(Halves(HOEFFDING)) == 150
    assert planned(agents.Restarting(inner, 6)) == 6
    assert planned(agents.Restarting(inner, 60)) == 20
    assert planned(agents.Doubling(inner)) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: agents.AMB(0.003, planned_episodes=40),
        lambda: agents.MVP(1e-4, planned_episodes=40),
        lambda: warm(agents.UCRL2(0.1), 20, 2, 3),
    ],
)
def test_a_stored_run_continues(tmp_path, make):
    mdp = ql.mdps.garnet(20, 2, 3, horizon=3)
    options = {"seeds": 3, "measure": ("regret", "counters", "state"), "record": "all"}
    whole = ql.run(make(), mdp, episodes=40, out=tmp_path / "whole", **options)
    ql.run(make(), mdp, episodes=17, out=tmp_path / "halves", **options)
    assert ql.run(make(), mdp, episodes=40, out=tmp_path / "halves", **options).identical(whole)


def test_the_command_wraps_and_schedules(qlucb, tmp_path):
    (tmp_path / "learned.py").write_text(
        "import qlucb_jax as ql\n"
        "sizes = {'num_states': 6, 'num_actions': 2, 'horizon': 20}\n"
        "state = ql.learner(ql.agents.OptQL(), **sizes).init(ql.key(0))\n"
    )
    (tmp_path / "study.toml").write_text(
        'episodes = 5\nseeds = 2\n[[mdps]]\nname = "river_swim"\n[[agents]]\n'
        'name = "EpsilonGreedy"\nrestart_period = [2, 3]\nwarm_start = "learned:state"\n'
        'epsilon = { name = "linear_schedule", init_value = 1, end_value = 0, '
        "transition_steps = 4 }\n"
    )
    assert qlucb("run study.toml --out study").exit_code == 0
    results = ql.load("study")
    assert results.period.values.tolist() == [2, 3]
    assert set(results.family.values) == {"Restarting(WarmStart(EpsilonGreedy))"}
