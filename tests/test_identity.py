"""Edited code never returns old numbers, and unedited code is never refused."""

import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import qlucb_jax as ql
from qlucb_jax import agents
from qlucb_jax.engine import observers
from qlucb_jax.identity import computation, inspection, released

AGENT = agents.UCBHoeffding(0.01, planned_episodes=500)
MDP = ql.mdps.river_swim(4, 5)
TABLE = np.linspace(1, 0, 5000)


def run(out=None, **changes):
    defaults = {"agents": AGENT, "mdps": MDP, "episodes": 300, "seeds": 6}
    return ql.run(**defaults | changes, out=out)


def differ(one, other):
    return (one.to_dataarray().values != other.to_dataarray().values).any()


def test_the_built_in_rules_are_declared_as_released():
    assert released.package_is_unchanged(), "a rule's file changed: see scripts/release_rules.py"


@dataclass(frozen=True)
class ReadsAGlobal(agents.UCBHoeffding):
    def bonus(self, t, problem):
        return 0 * t + (t + TABLE).min() / t**2


class CountsAGlobal(ql.measures.Measure):
    def report(self, state, context):
        return {"count": (context.episode + TABLE).sum()}


def schedule(n):
    return 1 / jax.jit(lambda n: (n + 1 + TABLE).min())(n) ** 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"agents": ReadsAGlobal()},
        {"agents": agents.UCBHoeffding(0.01, step_size=schedule)},
        {"measure": CountsAGlobal()},
        {"start": lambda view: (view.episode + TABLE).argmin() % 3},
    ],
    ids=["agent", "schedule", "measure", "start"],
)
def test_an_edit_to_a_large_constant_is_noticed(tmp_path, monkeypatch, options):
    old = run(tmp_path, **options)
    monkeypatch.setitem(globals(), "TABLE", np.where(np.arange(5000) == 2501, -0.5, TABLE))
    with pytest.raises(ValueError, match="changed"):
        run(tmp_path, **options)
    assert differ(run(**options), old)


@dataclass(frozen=True)
class ReadsOneField(agents.UCBHoeffding):
    small: float = 0.1
    large: float = 5.0

    def bonus(self, t, problem):
        return self.small / t


@dataclass(frozen=True)
class OwnRLSVI(agents.RLSVI):
    pass


@pytest.mark.parametrize(
    ("options", "owner", "name", "value"),
    [
        ({"agents": ReadsOneField()}, ReadsOneField, "bonus", lambda self, t, _: self.large / t),
        ({}, agents.UCBHoeffding, "bonus", lambda self, t, _: 50 * self.c1 / t),
        ({}, ql.theory, "step_size", lambda t, horizon: 1 / t),
        ({"agents": OwnRLSVI(), "start": "adversarial"}, OwnRLSVI, "samples_policy", False),
    ],
    ids=["another field", "built-in method", "built-in helper", "class flag"],
)
def test_a_patch_is_noticed_until_it_is_undone(tmp_path, monkeypatch, options, owner, name, value):
    old = run(tmp_path, **options)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        with pytest.raises(ValueError, match="changed"):
            run(tmp_path, **options)
        assert differ(run(**options), old)
    xr.testing.assert_identical(run(tmp_path, **options), old)


def test_simulate_notices_a_patch(monkeypatch, x64):
    def regret():
        return ql.simulate(AGENT, MDP, ql.key(0), 300).measures["regret"]

    old = regret()
    monkeypatch.setattr(agents.CellAgent, "act", lambda self, q, key: q.argmin())
    np.testing.assert_allclose(regret(), run().regret[0, 0, 0], rtol=1e-6)
    assert (regret() != old).any()


@pytest.mark.slow
def test_an_edited_file_matters_only_if_its_rule_computes_otherwise(tmp_path, python):
    package = shutil.copytree(Path(ql.__file__).parent, tmp_path / "qlucb_jax")
    run(tmp_path / "out")
    source = """
        import sys, qlucb_jax as ql
        assert not ql.identity.released.package_is_unchanged()
        agent, mdp = ql.agents.UCBHoeffding(0.01, planned_episodes=500), ql.mdps.river_swim(4, 5)
        try:
            print(ql.run(agent, mdp, episodes=300, seeds=6, out=sys.argv[1]).regret.size)
        except ValueError as error:
            print(error)
    """
    file = package / "agents" / "hoeffding.py"
    file.write_text(file.read_text("utf-8") + "# A comment.\n", "utf-8")
    assert python(source, tmp_path / "out").strip().isdigit()
    file.write_text(file.read_text("utf-8").replace("self.c1 *", "50 * self.c1 *"), "utf-8")
    assert "has changed" in python(source, tmp_path / "out")


def test_built_in_rules_resume_when_jax_traces_them_otherwise(tmp_path, monkeypatch, played):
    run(tmp_path / "built-in")
    run(tmp_path / "own", agents=ReadsOneField())
    digest = computation.digest
    monkeypatch.setattr(computation, "digest", lambda *parts: digest("another JAX", *parts))
    monkeypatch.setattr(inspection, "_OF_RELEASED_RULES", inspection.Recent(9))
    monkeypatch.setattr(jax, "__version__", "99.0")
    run(tmp_path / "built-in")
    assert sum(played) == 2 * 6 * 300
    with pytest.raises(ValueError, match="stored with JAX"):
        run(tmp_path / "own", agents=ReadsOneField())


@pytest.mark.slow
def test_a_new_layout_of_the_engine_continues_a_folder(tmp_path, monkeypatch, played):
    options = {"agents": ReadsOneField(planned_episodes=500), "measure": ("proof", "state")}
    expected = run(tmp_path / "whole", **options)
    run(tmp_path / "halves", **options, episodes=128)
    monkeypatch.setattr(observers, "_column_names", lambda cell: tuple(sorted(cell)[::-1]))
    monkeypatch.setattr(ql.engine.program, "PROGRAMS", inspection.Recent(9))
    xr.testing.assert_allclose(run(tmp_path / "halves", **options), expected, rtol=1e-12)
    assert sum(played) == 2 * 6 * 300
    stored = xr.load_dataset(next(tmp_path.glob("halves/states/*.nc")))
    for name in ("agent.q", "agent.visits", "measures.proof.cells.noise"):
        assert stored[name].dims == ("run", "step", "state", "action")


def through_numpy(state):
    shape = jax.ShapeDtypeStruct((), np.int32)
    return lambda view: jax.pure_callback(
        lambda _: np.int32(state), shape, view.episode, vmap_method="sequential"
    )


def test_code_that_leaves_jax_is_never_reused(tmp_path):
    options = {"episodes": 2, "seeds": 1, "measure": "trajectories"}
    for state in (0, 3):
        found = run(tmp_path / str(state), start=through_numpy(state), **options)
        assert (found.states.sel(step=0) == state).all()
    with pytest.raises(ValueError, match="calls back into Python"):
        run(tmp_path / "0", start=through_numpy(3), **options)


def test_a_print_changes_no_identity_and_is_never_stale(tmp_path):
    def start(log):
        return lambda view: (jax.debug.callback(log.append, view.episode), 1)[1]

    run(tmp_path, episodes=2, seeds=1, start=lambda view: 1)
    for seeds in (2, 3):
        log = []
        run(tmp_path, episodes=2, seeds=seeds, start=start(log))
        assert log


@dataclass(frozen=True)
class Arrivals(ql.measures.Measure):
    target: int = 3

    def report(self, state, context):
        return {"target": jnp.asarray(self.target)}


def easiest(view):
    return view.losses.argmin()


@pytest.mark.parametrize(
    "other",
    [{"seeds": [9]}, {"agents": agents.EpsilonGreedy()}, {"mdps": {"other": ql.mdps.chain(5, 3)}}],
    ids=["seed", "agent", "mdp"],
)
def test_results_join_only_with_the_same_start_and_measures(other):
    same = {"episodes": 5, "seeds": 1, "start": easiest, "measure": Arrivals()}
    first = run(**same)
    assert ql.combine([first, run(**same | other)]).target.size == 2 * 5
    with pytest.raises(ValueError, match="different settings"):
        ql.combine([first, run(**same | other | {"measure": Arrivals(2)})])
    with pytest.raises(ValueError, match="different code"):
        ql.combine([first, run(**same | other | {"start": lambda view: view.losses.argmax()})])


def test_a_worker_keeps_float64_and_refuses_to_run_other_code(monkeypatch):
    with jax.enable_x64(True):
        large = jnp.array([1e8 + 0.3, 1e8])
    agent = agents.UCBHoeffding(0.002, step_size=lambda t: 0 * t + large[0] - large[1])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        remote = run(agents=agent, measure="tables", executor=pool)
        np.testing.assert_array_equal(remote.q, run(agents=agent, measure="tables").q)
        monkeypatch.setattr(agents.UCBHoeffding, "bonus", lambda self, t, _: 1 / t)
        with pytest.raises(ValueError, match="worker has other code for UCBHoeffding"):
            run(executor=pool)


def test_labels_that_collide_with_numbered_ones_drop_nothing():
    names = {0.1: "a", 0.2: "a", 0.3: "a #1"}
    mdps = [
        ql.mdps.from_arrays(np.ones((1, 2, 1)), [[0, reward]], horizon=1, name=name)
        for reward, name in names.items()
    ]
    found = run(mdps=mdps, episodes=2, seeds=1)
    assert found.v_star.to_series().to_dict() == {"a #2": 0.1, "a #3": 0.2, "a #1": 0.3}
