"""A call that fails says why, and takes nothing away."""

import errno
from dataclasses import dataclass

import filelock
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import qlucb_jax as ql
from qlucb_jax import agents
from qlucb_jax.sweep.store.folder import Folder

AGENT = agents.UCBHoeffding(0.01, planned_episodes=500)
MDP = ql.mdps.river_swim(4, 5)
COMMAND = "run --mdp river_swim --horizon 5 --episodes 30 --out out --seeds"


def run(out=None, **changes):
    defaults = {"agents": AGENT, "mdps": MDP, "episodes": 300, "seeds": 6}
    return ql.run(**defaults | changes, out=out)


@dataclass(frozen=True)
class Stumbling(agents.CellAgent):
    """Its entry is NaN only after a cell's `when`-th visit, and Q never is."""

    when: float = 38

    def initial_cell(self, step, problem):
        return {"q": 0, "root": 0}

    def update_cell(self, cell, visit):
        return {"q": 0, "root": jnp.sqrt(abs(visit.t - self.when) - 0.5)}


def test_a_passing_nan_names_its_agent_mdp_seed_episode_and_entry():
    mdps = {"bandit": ql.mdps.random(1, 2, horizon=1)}
    pair = {"sound": Stumbling(1000), "mine": Stumbling(38)}
    message = "'mine' went wrong on the MDP 'bandit' with seed 5: .*'cells.root' after episode 38:"
    with pytest.raises(ValueError, match=message):
        run(agents=pair, mdps=mdps, seeds=[5])
    learner = ql.learner(Stumbling(1), num_states=1, num_actions=1, horizon=1)
    with pytest.raises(ValueError, match=r"Stumbling went wrong: .*'cells.root' after episode 1:"):
        learner.update(learner.init(ql.key(0)), [0], [0], [0], [0])


def test_an_exception_in_a_method_names_it_and_keeps_its_traceback():
    class Typo(Stumbling):
        def update_cell(self, cell, visit):
            return {"q": cell["Q"]}

    with pytest.raises(ValueError, match=r"Typo\.update_cell raised KeyError: 'Q'") as caught:
        run(agents=Typo())
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize(
    ("make", "good", "bad"),
    [(agents.UCBHoeffding, 0.1, np.nan), (agents.UCBVI, 1, np.nan), (agents.EpsilonGreedy, 1, 2.5)],
)
def test_a_bad_traced_setting_gives_nan(x64, make, good, bad):
    def regret(setting):
        return ql.simulate(make(setting), MDP, ql.key(0), 30).measures["regret"][-1]

    found = jax.jit(jax.vmap(regret))(np.array([good, bad]))
    np.testing.assert_array_equal(np.isnan(found), [False, True])


def test_settings_that_overflow_are_an_error():
    with pytest.raises(ValueError, match="NaN in 'q'"):
        run(agents=agents.UCBHoeffding(1e308))


def test_a_users_own_delta_is_theirs():
    @dataclass(frozen=True)
    class Margin(agents.OptQL):
        delta: float = 2.0

        def initial_cell(self, step, problem):
            return {"q": self.delta}

    found = run(agents=agents.Doubling(Margin()), episodes=4, measure="tables")
    assert (found.q.values[found.visits.values == 0] == 2).all()


def interrupt(monkeypatch, out, **changes):
    """Stop a call once it has stored something."""
    flush = Folder.tick

    def tick(folder):
        before = folder.reached()
        flush(folder)
        if (folder.reached() > before).any():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "tick", tick)
        with pytest.raises(KeyboardInterrupt):
            run(out, **changes)


@pytest.mark.parametrize("mistake", [{"seeds": 6000}, {"episodes": 30_000_000}, None])
def test_a_failed_extension_leaves_the_last_call_whole(
    tmp_path, monkeypatch, eager, played, mistake
):
    options = {"measure": ("regret", "tables", "state")}
    original = run(tmp_path, **options)
    if mistake:
        interrupt(monkeypatch, tmp_path, **options | mistake)
    else:
        with pytest.raises(ValueError, match="NaN"):
            run(tmp_path, agents=[AGENT, Stumbling()], **options)
    assert not ql.load(tmp_path, partial=True).finished.all()
    xr.testing.assert_identical(ql.load(tmp_path), original)
    played.clear()
    xr.testing.assert_identical(run(tmp_path, **options), original)
    assert not played
    longer = run(tmp_path, episodes=320, **options)
    assert sum(played) <= 6 * 20
    xr.testing.assert_allclose(longer, run(tmp_path / "once", episodes=320, **options))


def test_a_first_call_that_fails_can_be_corrected(tmp_path, monkeypatch, eager):
    with pytest.raises(ValueError, match="NaN"):
        run(tmp_path, agents=Stumbling(1), shard=(0, 2))
    interrupt(monkeypatch, tmp_path, seeds=6000)
    with pytest.raises(ValueError, match="another experiment"):
        run(tmp_path, agents=agents.OptQL())
    xr.testing.assert_identical(run(tmp_path), run())
    xr.testing.assert_identical(ql.load(tmp_path), run())


def test_results_that_the_user_changed_are_not_overwritten(tmp_path):
    results = run(tmp_path)
    results.assign(mine=results.regret / 2).to_netcdf(tmp_path / "results.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match="would be overwritten"):
        run(tmp_path)
    assert "mine" in ql.load(tmp_path / "results.nc")


def test_the_command_leaves_other_files_alone(qlucb, tmp_path):
    (tmp_path / "out").mkdir()
    names = ("summary.csv", "regret.png", "report.html")
    for name in names:
        (tmp_path / "out" / name).write_text("mine")
    assert "summary.csv was left as it is" in qlucb(f"{COMMAND} 2").output
    assert "report-2.html" in qlucb("report out").output
    qlucb(f"{COMMAND} 3")
    assert all((tmp_path / "out" / name).read_text() == "mine" for name in names)
    assert ",3," in (tmp_path / "out" / "summary-2.csv").read_text()


def test_the_commands_own_files_are_never_stale(qlucb, tmp_path):
    out = tmp_path / "out"
    qlucb(f"{COMMAND} 2")
    qlucb("report out")
    qlucb(f"{COMMAND} 2")
    assert (out / "report.html").exists()
    qlucb(f"{COMMAND} 3")
    assert ",3," in (out / "summary.csv").read_text()
    assert not (out / "report.html").exists()
    ql.run(agents.UCBHoeffding(), ql.mdps.river_swim(horizon=5), episodes=30, seeds=4, out=out)
    assert not (out / "summary.csv").exists()


@pytest.mark.lowest
def test_a_filesystem_without_locks_is_explained(tmp_path, monkeypatch):
    fcntl = pytest.importorskip("fcntl")

    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert filelock.FileLock is not filelock.SoftFileLock
    with pytest.raises(ValueError, match="has no file locks"):
        run(tmp_path)
