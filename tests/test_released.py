"""Folders stored by a release open, and continue with the numbers that the release gave."""

import json
import os
import zipfile
from pathlib import Path

import cases
import numpy as np
import pytest
import xarray as xr

import qlucb_jax as ql

ADDED_SINCE = ("reward_prior", "gap_sum", "gap_sum_bound", "gap_bound_slack")


@pytest.fixture
def release(tmp_path):
    """Unpack a folder, and what the release read from it and made of it."""

    def unpack(name):
        with zipfile.ZipFile(Path(cases.__file__).with_name("format-1.zip")) as archive:
            own = [each for each in archive.namelist() if each.startswith((f"{name}/", f"{name}."))]
            archive.extractall(tmp_path, own)
        return tmp_path / name

    return unpack


def expected(folder, which):
    return xr.load_dataset(f"{folder}.{which}.nc")


def assert_same_numbers(found, wanted):
    """Some agents draw in float32, which versions of XLA round differently."""
    found = found.drop_vars(ADDED_SINCE, errors="ignore")
    xr.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("name", cases.BUILT_IN)
def test_it_opens_and_continues(release, played, name):
    folder = release(name)
    xr.testing.assert_identical(ql.load(folder), expected(folder, "stored"))
    continued = cases.run(folder, **cases.BUILT_IN[name], episodes=cases.CONTINUED)
    assert sum(played) == 3 * (cases.CONTINUED - cases.STORED)
    wanted = expected(folder, "continued")
    if name == "Doubling":  # the release also counted policies that a restart discarded unplayed
        is_restart = np.isin(wanted.episode + 1, 2 ** np.arange(20))
        is_restart |= np.isin(wanted.episode, 2 ** np.arange(20))
        excess = (wanted.switches - continued.switches).values
        assert not np.diff(excess, prepend=0)[..., ~is_restart].any()
        wanted["switches"] = continued.switches
    assert_same_numbers(continued, wanted)
    xr.testing.assert_identical(ql.load(folder), continued)
    xr.testing.assert_identical(ql.load(folder / "results.nc"), continued)


@pytest.mark.lowest
def test_shards_open_and_continue(release):
    folder = release("shards")
    xr.testing.assert_identical(ql.load(folder), expected(folder, "stored"))
    for i in range(2):
        cases.run(folder, agents=cases.HOEFFDING, shard=(i, 2), episodes=cases.CONTINUED)
    assert_same_numbers(ql.load(folder), expected(folder, "continued"))


def test_an_unfinished_sweep_opens_and_finishes(release, played):
    folder = release("unfinished")
    xr.testing.assert_identical(ql.load(folder, partial=True), expected(folder, "stored"))
    assert_same_numbers(cases.run(folder, **cases.UNFINISHED), expected(folder, "continued"))
    assert sum(played) < 3 * cases.UNFINISHED["episodes"]


@pytest.mark.parametrize("name", cases.OWN_CODE)
def test_own_code_loads_and_says_why_it_cannot_continue(release, name):
    folder = release(name)
    with pytest.raises(ValueError, match="format 1 hashed your own or edited code"):
        cases.run(folder, **cases.OWN_CODE[name], episodes=cases.CONTINUED)
    xr.testing.assert_identical(ql.load(folder), expected(folder, "stored"))
    fresh = cases.run(folder.with_name("new"), **cases.OWN_CODE[name], episodes=cases.CONTINUED)
    assert_same_numbers(*(x.drop_vars("agent_id") for x in (fresh, expected(folder, "continued"))))


@pytest.mark.parametrize("writes", range(7))
def test_an_interrupted_migration_leaves_the_old_folder(release, monkeypatch, writes):
    folder = release("proof")
    options = cases.BUILT_IN["proof"] | {"episodes": cases.CONTINUED}
    old = {path: path.read_bytes() for path in (folder / "experiment.json", *folder.glob("*/*.nc"))}
    allowed = iter(range(writes))

    def failing(_):
        if next(allowed, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        with pytest.raises(KeyboardInterrupt):
            cases.run(folder, **options)
    assert {path: path.read_bytes() for path in old} == old
    xr.testing.assert_identical(ql.load(folder), expected(folder, "stored"))
    assert_same_numbers(cases.run(folder, **options), expected(folder, "continued"))


def test_old_results_join_new_ones(release):
    old = ql.load(release("OptQL"))
    new = cases.run(release("new"), **cases.BUILT_IN["OptQL"], seeds=[3, 4, 5])
    assert ql.combine([old, new]).sizes["seed"] == 6


def test_the_command_renews_its_old_summary(release, qlucb):
    folder = release("command")
    assert qlucb(cases.COMMAND.replace("--seeds 4", "--seeds 6"), folder).exit_code == 0
    assert ",6," in (folder / "summary.csv").read_text()


@pytest.mark.filterwarnings("ignore:More than 20 figures")
@pytest.mark.slow
def test_the_programs_of_the_released_manual_give_the_same_numbers(release):
    manual = json.loads(release("manual").with_suffix(".json").read_text())
    found = cases.manual_numbers(manual["programs"])
    assert found.keys() == manual["numbers"].keys()
    np.testing.assert_allclose(list(found.values()), list(manual["numbers"].values()), rtol=1e-7)
