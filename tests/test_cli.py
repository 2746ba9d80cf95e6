import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qlucb_jax as ql

pytestmark = pytest.mark.lowest
EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = "run --mdp river_swim --horizon 5 --episodes 30 --seeds 4"
FILE = 'episodes = 5\nseeds = 2\n[[mdps]]\nname = "chain"\n'


def test_the_demo_explains_the_certified_constant_and_keeps_a_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    done = subprocess.run(
        [sys.executable, "-m", "qlucb_jax", "demo"], cwd=tmp_path, capture_output=True, check=True
    )
    assert b"not a bug" in done.stdout
    assert (tmp_path / "qlucb-demo" / "regret.png").read_bytes().startswith(b"\x89PNG")
    assert list((tmp_path / "qlucb_jax").iterdir())
    final = ql.load(tmp_path / "qlucb-demo").regret[:, 0, :, -1].median("seed")
    assert final[1] < final[3] / 10


def test_run_and_report_on_a_file(qlucb, tmp_path):
    done = qlucb(
        "run --horizon 5 --episodes 1e2 --seeds 3,8 --c1 0.01,0.1 --out out --mdp",
        EXAMPLES / "inventory.csv",
    )
    mdp = ql.mdps.from_file(EXAMPLES / "inventory.csv", horizon=5)
    expected = ql.run(
        ql.grid(ql.agents.UCBHoeffding, c1=[0.01, 0.1]), mdp, episodes=100, seeds=[3, 8]
    )
    assert ql.load(tmp_path / "out").identical(expected)
    assert f"{expected.regret[0, ..., -1].mean():.4g}" in done.output
    assert qlucb("report out").exit_code == 0
    assert "inventory" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_the_example_file(qlucb, tmp_path):
    sizes = qlucb("run --dry-run --out out", EXAMPLES / "experiment.toml").output
    assert "4,608" in sizes
    assert "384,000,000" in sizes
    assert not (tmp_path / "out").exists()


def test_a_file_can_name_the_users_own_code(qlucb, tmp_path):
    (tmp_path / "my_code.py").write_text(
        "from qlucb_jax.agents import OptQL as Mine\nlast = lambda view: 14\n"
    )
    extra = 'measure = "trajectories"\nstart = "my_code:last"\n'
    (tmp_path / "e.toml").write_text(
        extra + FILE + '[[agents]]\nname = "my_code:Mine"\nlabel = "mine"\n'
    )
    assert qlucb("run e.toml --out out").exit_code == 0
    np.testing.assert_array_equal(ql.load("out").states.sel(agent="mine", step=0), 14)


def test_shards_share_one_out(qlucb):
    assert qlucb(f"{SMALL} --out out --shard 1/2").exit_code == 0
    assert "missing" in qlucb("report out").output
    assert qlucb(f"{SMALL} --out out --shard 2/2").exit_code == 0
    assert ql.load("out").sizes["seed"] == 4


def test_version(qlucb):
    assert qlucb("--version").output.startswith(f"qlucb {ql.__version__} (JAX ")


def test_list_shows_parameters(qlucb):
    listing = qlucb("list").output
    assert "river_swim(num_states=6, horizon=20)" in listing
    assert "EpsilonGreedy(epsilon=0.1)" in listing


@pytest.mark.parametrize(
    ("words", "file", "message"),
    [
        (f"{SMALL} --episodes 0", "", "episodes must be"),
        (f"{SMALL} --delta 2", "", "delta must be"),
        (f"{SMALL} --c1 nan", "", "c1 must be"),
        (f"{SMALL} --seeds 1,1", "", "seeds repeats"),
        (f"{SMALL} --measure regrt", "", "did you mean 'regret'"),
        (f"{SMALL} --mdp riverswim", "", "did you mean 'river_swim'"),
        (f"{SMALL} --mdp missing.csv", "", "missing.csv"),
        (f"{SMALL} --agent UCBHoefding", "", "did you mean 'UCBHoeffding'"),
        (f"{SMALL} --shard 2", "", "I/N"),
        ("run --mdp chain --seeds 2", "", "episodes is missing"),
        ("report nowhere", "", "holds no results"),
        ("status nowhere", "", "holds no results"),
        ("status e.toml", "", "give the folder"),
        ("run e.toml", FILE.replace("episodes", "epsiodes"), "did you mean 'episodes'"),
        ("run e.toml", FILE + "slipp = 0.2", "did you mean 'slip'"),
        ("run e.toml", FILE + 'lable = "x"', "did you mean 'label'"),
        ("run e.toml", FILE.replace("name", "nme"), "did you mean 'name'"),
        (
            "run e.toml",
            FILE + '[[agents]]\nname = "OptQL"\nbonus_scale = "big"',
            "bonus_scale must be",
        ),
        ("run e.toml", "episodes = ", "not TOML"),
    ],
)
def test_an_error_is_one_line(qlucb, tmp_path, words, file, message):
    (tmp_path / "e.toml").write_text(file)
    done = qlucb(words)
    assert done.exit_code == 1
    assert message in done.output
    assert done.output.count("\n") == 1
