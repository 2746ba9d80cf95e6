"""MDPs as their owners publish them. Values are worked by hand, or by a loop over the raw form."""

import subprocess
import sys
import warnings
import zipfile

import gymnasium
import jax
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.stats

import qlucb_jax as ql
from qlucb_jax import agents, mdps
from qlucb_jax.mdps import transitions

pytestmark = pytest.mark.filterwarnings("ignore:.*unavailable action acts")
HEADER = "state,action,next_state,probability,reward"


@pytest.fixture
def table(tmp_path):
    def read(*rows, header=HEADER, horizon=2, **options):
        (tmp_path / "m.csv").write_text("\n".join([header, *rows]))
        return mdps.from_file(tmp_path / "m.csv", horizon=horizon, **options)

    return read


def values(mdp):
    return ql.solve(mdp).v[0]


def random_model(rng):
    """P [S, A, S], rewards for each transition, and which actions are available."""
    states, actions = rng.integers(2, 6, 2)
    p = rng.dirichlet(np.ones(states), (states, actions))
    is_available = rng.random((states, actions)) < 0.7
    is_available[0] = True
    is_available[-1] &= rng.random() < 0.5
    return p * is_available[..., None], rng.normal(-1, 2, p.shape), is_available


def owners_values(p, r, is_available, horizon):
    v = np.zeros(len(p))
    for _ in range(horizon):
        q = np.where(is_available, (p * (r + v)).sum(-1), -np.inf)
        v = np.where(is_available.any(-1), q.max(-1), 0)
    return v


def every_form(p, r, is_available, folder):
    states, actions, _ = p.shape
    mean = (p * r).sum(-1)
    for axis in range(3):
        hint = {"action_axis": axis} if states == actions else {}
        moved_p, moved_r = (np.moveaxis(x, 1, axis) for x in (p, r))
        yield mdps.from_arrays(moved_p, mean, horizon=7, **hint)
        yield mdps.from_arrays(moved_p, moved_r, horizon=7, **hint)
        yield mdps.from_arrays([moved_p] * 7, transition_rewards=moved_r, horizon=7, **hint)
        np.savez(folder / "m.npz", P=moved_p, R=moved_r)
        scipy.io.savemat(folder / "m.mat", {"P": moved_p, "R": mean, "horizon": 7})
        yield mdps.from_file(folder / "m.npz", horizon=7, **hint)
        yield mdps.from_file(folder / "m.mat", **hint)
    is_forbidden = ~is_available & is_available.any(-1, keepdims=True)
    junk = p + is_forbidden[..., None] / states
    yield mdps.from_arrays(junk, np.where(is_forbidden, -np.inf, mean), horizon=7, action_axis=1)

    cells = np.empty((2, actions), object)
    for a in range(actions):
        cells[:, a] = [scipy.sparse.csr_matrix(x[:, a]) for x in (p, r)]
    yield mdps.from_arrays(list(cells[0]), list(cells[1]), horizon=7)
    yield mdps.from_arrays(cells[0], transition_rewards=cells[1], horizon=7)
    yield mdps.from_arrays(scipy.sparse.csr_array(p.reshape(-1, states)), mean, horizon=7)
    scipy.io.savemat(folder / "cells.mat", {"P": cells[0], "R": cells[1]})
    yield mdps.from_file(folder / "cells.mat", horizon=7)

    x, a, y = np.nonzero(p)
    frame = pd.DataFrame(
        dict(zip(HEADER.split(","), (x, a, y, p[x, a, y], r[x, a, y]), strict=True))
    )
    frame.to_csv(folder / "m.csv", index=False)
    frame.to_csv(folder / "m.txt", index=False, sep=";", decimal=",")
    frame.to_excel(folder / "m.xlsx", index=False, startrow=2)
    yield from (mdps.from_file(folder / f"m.{end}", horizon=7) for end in ("csv", "txt", "xlsx"))

    env = gymnasium.Env()
    env.P = {
        x: {
            a: [(p[x, a, y], y, r[x, a, y], False) for y in range(states)]
            for a in np.flatnonzero(is_available[x])
        }
        for x in range(states)
    }
    yield mdps.from_gymnasium(env, horizon=7, start=0)


@pytest.mark.lowest
@pytest.mark.parametrize("seed", range(12))
def test_every_form_gives_the_owners_values(seed, tmp_path):
    p, r, is_available = random_model(np.random.default_rng(seed))
    expected = owners_values(p, r, is_available, 7)
    for mdp in every_form(p, r, is_available, tmp_path):
        np.testing.assert_allclose(values(mdp)[: len(p)], expected, atol=1e-12)


def test_a_square_array_needs_its_action_axis_only_if_readings_differ():
    switch = np.array([[[1.0, 0], [1, 0]], [[0, 1], [0, 1]]])  # action a leads to state a
    pays = [[0, 0], [1, 1]]
    with pytest.raises(ValueError, match=r"action_axis= 0 for \[A, S, S\], 1 for \[S, A, S\] "):
        mdps.from_arrays(switch, pays, horizon=3)
    assert values(mdps.from_arrays(switch, pays, horizon=3, action_axis=0))[0] == 2
    assert (
        values(mdps.from_arrays(switch.transpose(1, 2, 0), pays, horizon=3, action_axis=2))[0] == 2
    )
    assert values(mdps.from_arrays(np.full((2, 2, 2), 0.5), pays, horizon=3))[0] == 1
    with pytest.raises(ValueError, match="transition_rewards"):
        mdps.from_arrays(switch, np.ones((2, 2, 2)), horizon=2, action_axis=0)


def test_putermans_two_states_keep_their_negative_values(table):
    rows = "s1,a11,s1,0.5,5", "s1,a11,s2,0.5,5", "s1,a12,s2,1,10", "s2,a21,s2,1,-1"
    with pytest.warns(UserWarning, match=r"3 unavailable actions \('a21' in 's1', ") as caught:
        mdp = table(*rows, horizon=20)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    np.testing.assert_allclose(values(mdp), [-8, -20], atol=1e-5)
    assert "3 unavailable actions" in repr(mdp)


def test_a_state_with_no_rows_pays_nothing(table):
    mdp = table("play,quit,over,1,-2", "play,roll,play,0.5,-3", "play,roll,over,0.5,0")
    np.testing.assert_allclose(values(mdp), [-2, 0])
    assert "1 terminal state ('over')" in repr(mdp)


@pytest.mark.parametrize("slip", ["Broken", "bro ken", "brokin", "brokn", "brokens", "borken"])
def test_a_likely_slip_is_refused_until_a_row_confirms_it(table, slip):
    rows = "broken,go,broken,0.5,1", f"broken,go,{slip},0.5,1"
    with pytest.raises(ValueError, match=f"'{slip}' .* slip for 'broken'"):
        table(*rows)
    assert values(table(*rows, f"{slip},go,{slip},1,0"))[0] == 1.5


@pytest.mark.parametrize(
    ("name", "end"), [("state1", "state2"), ("state1", "state10"), ("won", "win")]
)
def test_digits_and_short_names_may_differ(table, name, end):
    assert values(table(f"{name},go,{end},1,1"))[0] == 1


@pytest.mark.parametrize("heading", ["done", "Terminated", "terminal"])
def test_cliff_walkings_table_with_its_endings(table, heading):
    rows = [
        f"{x},{a},{y},{p},{r},{done}"
        for x, actions in gymnasium.make("CliffWalking-v1").unwrapped.P.items()
        for a, outcomes in actions.items()
        for p, y, r, done in outcomes
    ]
    assert ql.solve(table(*rows, header=f"{HEADER},{heading}", horizon=50, start=36)).value == -13


@pytest.mark.parametrize("penalty", [1e9, 1e12])
def test_a_finite_penalty_hides_nothing(penalty):
    stay = np.repeat(np.eye(2)[:, None], 3, 1)
    mdp = mdps.from_arrays(stay, [[0.1, 0.9, -penalty], [0.5, 0.6, 0.2]], horizon=10)
    assert ql.evaluate(mdp, ql.solve(mdp).policy)[0, 0] == pytest.approx(9)
    assert ql.run(agents.OptQL(), mdp, episodes=1, seeds=1).regret.item() == pytest.approx(8)
    mdp = mdps.from_arrays(stay, [[0.5, 0.5, -penalty], [0.1, 0.9, -penalty]], horizon=1)
    worst = ql.run(agents.OptQL(), mdp, episodes=1, seeds=1, start="adversarial")
    assert worst.regret.item() == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("rewards", "message"), [([0.1, 0.9, -1e18], "-inf"), ([-np.inf] * 3, "every action")]
)
def test_rewards_that_leave_no_answer_are_refused(rewards, message):
    with pytest.raises(ValueError, match=message):
        mdps.from_arrays(np.ones((1, 3, 1)), [rewards], horizon=10)


def one_row(table, row):
    return table(*(f"0,0,0,{p},{i}" for i, p in enumerate(row)), horizon=1)


@pytest.mark.parametrize(
    "row",
    [["0.33"] * 3, ["0.333"] * 3, [np.float32(1 / 3)] * 3, ["1/3"] * 3, ["25%", "1/2", "0.25"]],
)
def test_rounding_fractions_and_percentages(table, row):
    assert values(one_row(table, row))[0] == pytest.approx(1)


@pytest.mark.parametrize("row", [[0.996], [0.7, 0.297], [0.5, 0.4], [0.99999], [0.01] * 70])
def test_a_lost_row_is_not_normalised_away(table, row):
    with pytest.raises(ValueError, match="rounding does not explain"):
        one_row(table, row)
    with pytest.raises(ValueError, match="start must be"):
        mdps.from_arrays(np.eye(len(row))[:, None], np.zeros(len(row)), horizon=1, start=row)


@pytest.mark.parametrize("heading", ["idoutcome", "model"])
def test_several_models(table, heading):
    options = {"header": f"{HEADER},{heading}"}
    rows = "0,0,0,1,3,0", "0,0,0,1,7,1"
    with pytest.raises(ValueError, match=f"'{heading}' holds 2 models"):
        table(*rows, **options)
    assert values(table(*rows, **options, model=1))[0] == 14
    assert [values(mdp)[0] for mdp in table(*rows, **options, model="all")] == [6, 14]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (f"{HEADER},note,year", ["a,go,a,1,3,x,2020", "a,go,a,1,7,x,2021"], "column 'year' tells"),
        (HEADER.replace(",", ";"), ["a;go;a;1;1.500"], "'1.500' is ambiguous"),
        (f"{HEADER},done", ["a,go,a,1,1,maybe"], "line 2: done must be true or false"),
        (f"{HEADER},step", ["a,go,b,1,1,0", "b,go,b,1,1,2", "a,go,a,1,1,1"], "reached at step 1"),
    ],
)
def test_an_unclear_table_is_refused(table, header, rows, message):
    with pytest.raises(ValueError, match=message):
        table(*rows, header=header, horizon=3)


def test_another_number_can_show_the_decimal_mark(table):
    mdp = table("a;go;a;1;1.500", "a;stop;a;1;0.5", header=HEADER.replace(",", ";"))
    assert values(mdp)[0] == 3


def test_unclear_files_are_refused(tmp_path):
    np.savez(tmp_path / "names.npz", T=1, costs=2)
    scipy.io.savemat(tmp_path / "start.mat", {"P": np.eye(2), "R": [[0], [1]], "start": 1})
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for name in "ab":
            pd.DataFrame(columns=HEADER.split(",")).to_excel(book, sheet_name=name)
    messages = {
        "names.npz": r"holds \['T', 'costs'\]",
        "start.mat": "MATLAB counts states from 1",
        "two.xlsx": r"sheets \['a', 'b'\] each hold",
    }
    for suffix in ("npz", "mat", "xlsx"):
        (tmp_path / f"damaged.{suffix}").write_bytes(b"PK\x03\x04" + bytes(range(200)))
        messages[f"damaged.{suffix}"] = "damaged"
    for name, message in messages.items():
        with pytest.raises(ValueError, match=message):
            mdps.from_file(tmp_path / name, horizon=2)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs RLIMIT_DATA")
def test_a_file_that_expands_past_a_memory_cap_ends_in_one_line(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("R.npy", b"")
        archive.writestr("P.npy", bytes(6 * 10**8))
    command = (
        f"ulimit -d 2000000; '{sys.executable}' -m qlucb_jax run --mdp m.npz --episodes 1 --seeds 1"
    )
    done = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.count("\n") == 1
    assert "needs 1.8 GB of memory" in done.stderr


def lake():
    return gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False)


class Toll(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, reward - 0.25, *rest


class HeadStart(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        return self.env.step(2)[0], {}


class Icy(type(lake().unwrapped)):
    def step(self, action):
        return super().step(0)


@pytest.mark.parametrize(
    "env", [Toll(lake()), HeadStart(lake()), Icy(), gymnasium.wrappers.ClipReward(lake(), 0, 0.5)]
)
def test_what_changes_step_or_reset_is_refused_by_name(env):
    with pytest.raises(ValueError, match=f"{type(env).__name__} overrides"):
        mdps.from_gymnasium(gymnasium.wrappers.RecordEpisodeStatistics(env), horizon=2)


def test_a_table_on_a_wrapper_and_other_starts():
    env = Toll(lake())
    env.P = {
        x: {a: [(p, y, r - 0.25, done) for p, y, r, done in found] for a, found in actions.items()}
        for x, actions in env.unwrapped.P.items()
    }
    assert ql.solve(mdps.from_gymnasium(env, horizon=2)).value == 0.5
    assert ql.solve(mdps.from_gymnasium(HeadStart(lake()), horizon=1, start=1)).value == 1
    course = gymnasium.Env()
    course.P = {0: {0: [(1.0, 0, 1.0, False)]}}
    with pytest.raises(ValueError, match="pass start="):
        mdps.from_gymnasium(course, horizon=2)
    course.isd = np.ones(1)
    assert ql.solve(mdps.from_gymnasium(course, horizon=2)).value == 2


@pytest.mark.parametrize(("names", "start"), [((1, 2, 3), "2"), (("high", "low", "no"), "low")])
def test_the_command_starts_in_the_files_own_state(qlucb, tmp_path, names, start):
    rows = [f"{name},{a},{name},1,{a * pay}" for pay, name in enumerate(names, 1) for a in (0, 1)]
    (tmp_path / "m.csv").write_text("\n".join([HEADER, *rows]))
    value = start if start.isdigit() else f'"{start}"'
    (tmp_path / "e.toml").write_text(f'start = {value}\n[[mdps]]\nname = "m.csv"\nhorizon = 1')
    on_file = "--mdp m.csv --horizon 1"
    for i, words in enumerate(
        [f"{on_file} --start {start}", f"{on_file} --mdp-set start={start}", "e.toml"]
    ):
        assert qlucb(f"run {words} --episodes 1 --seeds 1 --out {i}").exit_code == 0
        assert ql.load(str(i)).regret.item() == pytest.approx(2)


@pytest.mark.parametrize(
    "words",
    [
        "--seeds 1,024",
        "--seeds 2,500",
        "--c1 0,002",
        "--c1 1,5",
        "--mdp-set slip=0,1",
        "--record 1,000",
    ],
)
def test_a_comma_inside_a_number_is_refused(qlucb, words):
    assert (
        "ambiguous" in qlucb(f"run --mdp chain --episodes 2000 --seeds 2 {words} --dry-run").output
    )


def test_the_command_takes_lists_and_the_files_options(qlucb, tmp_path):
    np.savez(tmp_path / "m.npz", P=np.eye(2)[[[0, 0], [1, 1]]], R=np.eye(2))
    words = "run --mdp m.npz --horizon 2 --episodes 900 --c1 0,0.5 --record 100,200,500 --dry-run"
    assert "action_axis" in qlucb(words, "--seeds", "0,1").output
    assert (
        "2 agents x 1 MDPs x 2 seeds"
        in qlucb(words, "--seeds", "2, 500", "--mdp-set", "action_axis=0").output
    )


def test_discounting_gives_the_discounted_sum():
    p, r, is_available = random_model(np.random.default_rng(1))
    mdp = mdps.from_arrays(p, r, horizon=6, action_axis=1)
    expected = owners_values(0.9 * p, r / 0.9, is_available, 6)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(values(mdps.discounted(mdp, 0.9)), [*expected, 0], atol=1e-12)


def test_gaussian_noise_is_exact_and_moves_no_stream(x64):
    mdp = mdps.from_arrays(np.full((3, 1, 3), 1 / 3), [[-2], [0], [5]], horizon=4)
    noisy = mdps.with_gaussian_rewards(mdp, 1.5)
    options = {"episodes": 50, "seeds": 400, "measure": ("trajectories", "tables"), "record": "all"}
    both = ql.run(agents.OptQL(), [mdp, noisy], **options)
    plain, seen = (both.isel(agent=0, mdp=i) for i in range(2))
    np.testing.assert_array_equal(plain.states, seen.states)
    assert plain.reward_scale == seen.reward_scale == 7
    assert plain.mdp_id != seen.mdp_id
    noise = seen.step_rewards.values - plain.step_rewards.values
    assert scipy.stats.kstest(noise.ravel(), scipy.stats.norm(0, 1.5).cdf).pvalue > 1e-4
    assert scipy.stats.kstest(noise.ravel(), scipy.stats.norm(0, 1.6).cdf).pvalue < 1e-4
    assert abs(np.corrcoef(noise.reshape(-1, 4).T) - np.eye(4)).max() < 0.03
    with jax.disable_jit():
        first = ql.simulate(agents.OptQL(), noisy, ql.key(0), 1, measure="trajectories").measures
    np.testing.assert_allclose(first["step_rewards"][0], seen.step_rewards[0, 0], rtol=1e-12)
    with pytest.raises(ValueError, match=r"PSRL.* \[0, 1\]"):
        ql.run(agents.PSRL(), noisy, episodes=1, seeds=1)


def hub(states):
    """State 0's first action leads anywhere, and pays 1. The rest go to state 0."""
    rows = np.r_[np.zeros(states, int), 1 : 2 * states]
    columns = np.r_[:states, np.zeros(2 * states - 1, int)]
    weights = np.r_[np.full(states, 1 / states), np.ones(2 * states - 1)]
    return scipy.sparse.coo_array((weights, (rows, columns))), np.eye(2 * states, 1).reshape(-1, 2)


def test_one_wide_row_takes_little_memory_and_keeps_its_stream(monkeypatch):
    mdp = mdps.from_arrays(*hub(2000), horizon=2)
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(mdp)) < 10**6
    assert ql.solve(mdp).value == pytest.approx(1 + 1 / 2000)
    small = mdps.from_arrays(*hub(50), horizon=2)
    monkeypatch.setattr(transitions, "LEAST_FOR_A_TAIL", 0)
    ragged = mdps.from_arrays(*hub(50), horizon=2)
    assert (small.tail, ragged.num_outcomes) == (None, 1)
    np.testing.assert_array_equal(ragged.fingerprint, small.fingerprint)
