"""A sweep can be watched while it runs or after it stops, and watching changes nothing."""

import contextlib
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import numpy as np
import pytest

import qlucb_jax as ql
from qlucb_jax.engine import player
from qlucb_jax.sweep.execute import runners
from qlucb_jax.sweep.execute.progress import Caption
from qlucb_jax.sweep.execute.runners import Advance
from qlucb_jax.sweep.plan.experiment import define
from qlucb_jax.sweep.store import pieces, presence, status
from qlucb_jax.sweep.store.folder import Folder

AGENT = ql.agents.UCBHoeffding(0.01, planned_episodes=500)
MDP = ql.mdps.river_swim(4, 5)
LONG = 100_000


def run(out=None, **changes):
    defaults = {"agents": {"mine": AGENT}, "mdps": MDP, "episodes": 300, "seeds": 6}
    return ql.run(**defaults | changes, out=out)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(text):
    return [line.split() for line in text.splitlines()]


@contextlib.contextmanager
def short_calls():
    """Within it, a compiled call plays at most 500 episodes, and is followed by a checkpoint."""
    stops = player._next_stops
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(player, "_next_stops", lambda job, episode, _: stops(job, episode, 500))
        patch.setattr(runners, "CHECKPOINT_SECONDS", 0)
        patch.setattr("qlucb_jax.sweep.store.folder.FLUSH_SECONDS", 0)
        yield patch


def stop(out, look=lambda: None, **changes):
    """Start a long call, `look` once every run has saved 1,000 episodes, and press Ctrl-C."""
    flush = Folder.tick

    def tick(folder):
        flush(folder)
        if folder.reached().min() >= 1000:
            look()
            raise KeyboardInterrupt

    with short_calls() as patch:
        patch.setattr(Folder, "tick", tick)
        with pytest.raises(KeyboardInterrupt):
            run(out, **{"episodes": LONG} | changes)


@pytest.fixture
def pages(monkeypatch):
    """What the command gives to `to_html`, whose figures are tested elsewhere."""
    given = []

    def to_html(results, title):
        given.append(results)
        return title

    monkeypatch.setattr(ql.report, "to_html", to_html)
    return given


@pytest.mark.lowest
def test_a_finished_sweep_gives_its_mean_final_regret(qlucb, tmp_path):
    agents = {"mine": AGENT, "a\r\x1b[2J": ql.agents.UCBHoeffding(0.1, planned_episodes=500)}
    final = run(tmp_path, agents=agents, seeds=3).regret[:, 0, :, -1].mean("seed").values
    before = contents(tmp_path)
    text = qlucb("status", tmp_path).output
    assert contents(tmp_path) == before
    assert "finished, 100% of the steps" in text
    assert "6 of 6 finished" in text
    assert "1,800 of 1,800 saved" in text
    assert ["mine", "river_swim", "300", "3", f"{final[0]:.4g}"] in rows(text)
    assert [r"a\r\x1b[2J", "river_swim", "300", "3", f"{final[1]:.4g}"] in rows(text)


@pytest.mark.parametrize("record", [None, 1])
def test_a_stopped_sweep_counts_the_episodes_that_a_resume_keeps(qlucb, played, record):
    stop("out", record=record)
    saved = status.read(Path("out")).saved.episodes
    text = qlucb("status out").output
    assert "out: stopped" in text
    assert f"{saved:,} of 600,000 saved" in text
    assert ("no regret to show" in text) == (record == 1)
    with pytest.raises(ValueError, match=f"{saved:,} of 600,000 episodes .* only 0 of 6 runs"):
        ql.load("out")
    played.clear()
    run("out", episodes=LONG, record=record)
    assert sum(played) == 6 * LONG - saved


def test_the_regret_so_far_is_that_of_the_partial_results(tmp_path):
    stop(tmp_path)
    table = status.read(tmp_path).regret(most_mdps=1)
    stored = ql.load(tmp_path, partial=True).regret[0, 0]
    latest = stored.episode.where(stored.notnull()).max("episode")
    assert table["runs"].sum() == stored.sizes["seed"]
    for _, _, episode, runs, mean in table.values:
        group = stored.sel(episode=episode)[latest == episode]
        assert (runs, mean) == (len(group), pytest.approx(group.mean().item(), rel=1e-12))


def test_a_running_sweep_is_reported_under_a_name_of_its_own(qlucb, pages):
    seen = []
    stop("out", lambda: seen.extend(qlucb(f"{words} out").output for words in ("status", "report")))
    assert "out: running" in seen[0]
    assert not pages[0].finished.any()
    assert "unfinished: running" in Path("out/report.unfinished.html").read_text()
    assert not Path("out/report.html").exists()
    run("out", episodes=LONG)
    assert not list(Path("out").glob("*.html"))


@pytest.mark.slow
def test_a_stopped_extension_is_reported_only_on_request(qlucb, pages):
    options = {"measure": ("regret", "state")}
    run("out", **options)
    stop("out", **options)
    assert "An earlier one finished" in qlucb("status out").output
    assert "--partial" in qlucb("report out").output
    qlucb("report out --partial")
    assert [page.attrs["episodes"] for page in pages] == [300, LONG]
    run("out", **options)
    assert [path.name for path in Path("out").glob("*.html")] == ["report.html"]


def test_shards_add_up_and_the_missing_are_named(qlucb):
    for part in (0, 2):
        run("out", seeds=18, shard=(part, 3))
    text = qlucb("status out").output
    assert "stopped, 100% of the steps in 2 of 3 shards" in text
    assert "Not started, and not counted: 1" in text
    assert "Run each shard" in text
    run("out", seeds=18, shard=(1, 3))
    text = qlucb("status out").output
    mean = ql.load("out").regret[..., -1].mean().item()
    assert "out: finished" in text
    assert ["mine", "river_swim", "300", "18", f"{mean:.4g}"] in rows(text)


def test_a_damaged_part_is_not_counted(qlucb, tmp_path):
    run(tmp_path)
    for part in pieces.files(tmp_path, pieces.PARTS):
        part.write_bytes(part.read_bytes()[:-1])
    assert "damaged, 0% of the steps" in qlucb("status", tmp_path).output


def test_a_state_that_is_replaced_during_a_reading_is_followed(tmp_path, monkeypatch):
    stop(tmp_path, record=1)
    expected = status.read(tmp_path).saved
    listing = pieces.files
    stale = [[tmp_path / pieces.STATES / f"{'0' * 64}.v2.nc"]]
    monkeypatch.setattr(pieces, "files", lambda *place: stale.pop() if stale else listing(*place))
    assert status.read(tmp_path).saved == expected


def test_a_reader_that_hangs_refuses_no_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(presence, "_WAIT_SECONDS", 0)
    with filelock.FileLock(tmp_path / ".running"):
        assert run(tmp_path).regret.notnull().all()


@pytest.mark.skipif(sys.platform == "win32", reason="a kill leaves the sign there")
def test_a_killed_writer_is_not_running(tmp_path):
    hold = "import filelock; lock = filelock.FileLock('.running'); lock.acquire(); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", hold], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        assert presence.is_running(tmp_path)
        writer.kill()
    assert not presence.is_running(tmp_path)


@pytest.mark.parametrize(
    ("name", "stage"), [("OptQL", "finished"), ("shards", "finished"), ("unfinished", "stopped")]
)
def test_format_1_has_a_status(tmp_path, name, stage):
    with zipfile.ZipFile(Path(__file__).parent / "released" / "format-1.zip") as archive:
        archive.extractall(tmp_path, [each for each in archive.namelist() if f"{name}/" in each])
    found = status.read(tmp_path / name)
    stored = ql.load(tmp_path / name, partial=True).regret.dropna("episode", how="all")[..., -1]
    assert found.stage == stage
    furthest = found.regret(most_mdps=1).set_index("episode")["mean"][stored.episode.item()]
    assert furthest == pytest.approx(stored.mean().item())


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_bar_ends_on_the_last_episode_and_its_regret(capsys, is_remote):
    with ThreadPoolExecutor(1) as pool:
        results = run(seeds=1, progress=True, executor=pool if is_remote else None)
    last = re.split("[\r\n]+", capsys.readouterr().err.strip())[-1]
    assert last.startswith("100%")
    assert last.endswith(f"episode 300, regret {results.regret[..., -1].item():.4g}")


@pytest.mark.slow
def test_the_bar_has_the_regret_between_recorded_episodes():
    seen = {}

    def note(_, advance):
        seen[advance.reached] = advance.latest["regret"].item()
        return ""

    with short_calls() as patch:
        patch.setattr(Caption, "after", note)
        run(seeds=1, episodes=1500, record=1, progress=True)
    assert list(seen) == [500, 1000, 1500]
    recorded = run(seeds=1, episodes=1500, record=list(seen)).regret[0, 0, 0]
    np.testing.assert_allclose(list(seen.values()), recorded, rtol=1e-6)


def test_the_bar_follows_one_agent_of_one_tile():
    outline = define({"a": AGENT, "b\n": AGENT}, MDP, episodes=9, seeds=3).outline
    caption = Caption(outline)

    def after(runs, episode, regret):
        return caption.after(Advance(np.array(runs), 0, episode, {"regret": np.array(regret)}))

    assert after([0, 1, 3], 5, [1.0, 2.0, 90.0]) == "episode 5, regret 1.5 (a)"
    assert after([0, 1, 3], 9, [2.0, 4.0, 99.0]) == "episode 9, regret 3 (a)"
    assert after([4, 5], 2, [7.0, 8.0]) == r"episode 2, regret 7.5 (b\n)"


@pytest.mark.slow
def test_status_imports_no_slow_library(python, tmp_path):
    run(tmp_path / "out")
    printed = python(
        """
        import sys
        from qlucb_jax.cli import app
        app(["status", sys.argv[1]], standalone_mode=False)
        assert not {"matplotlib", "scipy.stats", "dask.array"} & set(sys.modules)
        """,
        tmp_path / "out",
    )
    assert "finished" in printed
