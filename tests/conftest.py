import os
import subprocess
import sys
import textwrap

import jax
import pytest

from qlucb_jax import engine, sampling
from qlucb_jax.engine import pace
from qlucb_jax.sweep.execute import runners
from qlucb_jax.sweep.store import folder

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keep the command's compilation cache out of the user's home."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that grows by one item for each program that XLA compiles."""
    sampling.require_known_streams()  # which compiles once in a process
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def played(monkeypatch):
    """The episodes played by all runs, as a list to sum."""
    counts = []
    play = engine.Player.play

    def counting(player, job, go_on):
        outcome = play(player, job, go_on)
        counts.append(job.is_real.sum() * (outcome.reached - job.episode))
        return outcome

    monkeypatch.setattr(engine.Player, "play", counting)
    return counts


@pytest.fixture
def eager(monkeypatch):
    """Checkpoint after every compiled call."""
    monkeypatch.setattr(runners, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(folder, "FLUSH_SECONDS", 0)
    monkeypatch.setattr(pace, "CALL_SECONDS", 0.002)


@pytest.fixture
def qlucb(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder."""
    from typer.testing import CliRunner

    from qlucb_jax.cli import app, commands

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(commands, "_keep_compilations", lambda: None)
    return lambda words, *more: CliRunner().invoke(
        app, [*words.split(), *map(str, more)], catch_exceptions=False
    )


@pytest.fixture
def python(tmp_path):
    """Run a script in a fresh interpreter, and return what it printed."""

    def run(source, *arguments, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        command = [sys.executable, script, *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | environment, timeout=240
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
