"""Tables for papers, tuning, and unfinished sweeps, on Datasets made by hand."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from test_stats import dataset

import qlucb_jax as ql

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.lowest]


def unfinished(reached):
    """Regret (seed + 1) × episode at 10, 20 and 30, as far as `reached[agent, mdp, seed]`."""
    reached = np.array(reached)
    episodes = np.array([10, 20, 30])
    is_known = episodes <= reached[..., None]
    regret = np.arange(1, reached.shape[-1] + 1)[:, None] * episodes
    results = dataset(np.where(is_known, regret, np.nan), episodes)
    runs = ("agent", "mdp", "seed")
    return results.assign(
        switches=(results.regret.dims, np.where(is_known, regret, -1)),
        total=(runs, np.where(reached == 30, regret[:, -1], np.nan)),
    ).assign_coords(finished=(runs, reached == 30))


def test_few_seeds_print_a_standard_error_and_many_an_interval():
    sample = np.random.default_rng(0).normal(800, 30, 40)
    few = ql.stats.summary(dataset(sample[None, None, :10]))
    assert few.sd.item() == pytest.approx(scipy.stats.tstd(sample[:10]))
    assert few.se.item() == pytest.approx(scipy.stats.sem(sample[:10]))
    assert few.mean_high.item() == np.inf
    expected = f"{sample[:10].mean():.4g} ± {scipy.stats.sem(sample[:10]):.4g} (s.e.)"
    assert ql.stats.readable(few)["mean"].item() == expected
    assert "[-∞, ∞]" not in ql.stats.to_text(few)
    assert "[" in ql.stats.readable(ql.stats.summary(dataset(sample[None, None])))["mean"].item()
    assert ql.stats.readable(ql.stats.summary(dataset([[[3]]])))["mean"].item() == "3"


def test_a_pooled_standard_error_counts_mdps_and_a_difference_pairs_seeds():
    pooled = ql.stats.summary(dataset([[[0, 2], [4, 6], [8, 10]]]), pool=True)
    assert pooled.se.item() == pytest.approx(scipy.stats.sem([1, 5, 9]))
    paired = ql.stats.compare(dataset([[[10, 20, 30]], [[11, 22, 36]]]))
    assert paired.difference_se.item() == pytest.approx(scipy.stats.sem([1, 2, 6]))


def test_an_infinite_run_opens_only_its_own_interval():
    regret = np.tile(np.arange(30.0), (2, 1, 1))
    regret[0, 0, 0] = np.inf
    table = ql.stats.summary(dataset(regret), statistics="mean")
    assert np.isfinite(table.mean_low).tolist() == [False, True]


def test_latex_of_several_variables_with_labels_digits_and_bold():
    results = dataset([[[1, 3], [7, 9]], [[4, 6], [2, 4]]])
    results["reward"] = results.regret
    results["counter"] = results.regret.where(results.agent == "a1")
    table = ql.stats.summary(results, ["counter", "regret", "reward"], statistics="mean")
    text = ql.stats.to_latex(
        table,
        columns=["agent", "regret_mean", "reward_mean", "counter_mean"],
        labels={"a0": r"$\alpha$", "regret_mean": "Regret"},
        digits=1,
        bold=True,
    )
    rows = text.splitlines()
    assert rows[2].startswith(r"{agent} & {Regret $\pm$ s.e.} & {reward\_mean")
    assert rows[4] == r"{$\alpha$} & {\boldmath$2.0 \pm 1.0$} & {$2.0 \pm 1.0$} & {} \\"
    assert rows[5] == r"{$\alpha$} & {$8.0 \pm 1.0$} & {\boldmath$8.0 \pm 1.0$} & {} \\"
    alone = ql.stats.summary(results.isel(mdp=0), "reward", statistics="mean")
    assert r"\boldmath$5 \pm 1$" in ql.stats.to_latex(alone, bold=True)
    assert r"\boldmath$2 \pm 1$" in ql.stats.to_latex(alone, bold={"mean": "min"})
    with pytest.raises(ValueError, match="did you mean 'mean'"):
        ql.stats.to_latex(alone, columns=["maen"])


def test_awkward_labels_survive_csv_text_and_latex(tmp_path):
    names = ["a\r=1", "b\r\nc", 'd",e', "\t=2", "ε--x"]
    table = ql.stats.final_values(dataset(np.ones((5, 1, 1))).assign_coords(agent=names))
    ql.stats.to_csv(table, tmp_path / "t.csv")
    written = io.StringIO((tmp_path / "t.csv").read_bytes().decode(), newline="")
    assert [row[0] for row in csv.reader(written)] == ["agent", *names[:3], "'\t=2", "ε--x"]
    assert len(ql.stats.to_text(table).splitlines()) == 6
    assert "{a =1}" in ql.stats.to_latex(table)
    assert r"{$\varepsilon$-{}-x}" in ql.stats.to_latex(table)


def test_final_values_are_tidy():
    regret = np.arange(8).reshape(2, 1, 2, 2)
    results = dataset(regret, [5, 10], c1=("agent", [0.1, 0.2]), family=("agent", ["U"] * 2))
    results["switches"] = results.regret.astype(int)
    assert ql.stats.to_csv(ql.stats.final_values(results)).splitlines() == [
        "agent,mdp,seed,family,c1,episode,regret,switches",
        "a0,m0,0,U,0.1,10,1.0,1",
        "a0,m0,1,U,0.1,10,3.0,3",
        "a1,m0,0,U,0.2,10,5.0,5",
        "a1,m0,1,U,0.2,10,7.0,7",
    ]


def test_several_targets():
    results = dataset([[[[10, 15, 16], [10, 20, 24]]]], [10, 20, 30])
    found = ql.stats.episodes_to_gap(results, [0.5, 0.1])
    assert found.values.tolist() == [[[[20, 30], [30, np.inf]]]]
    assert ql.stats.summary(found)["mean"].to_dict() == {
        (0.5, "a0", "m0"): 25,
        (0.1, "a0", "m0"): np.inf,
    }


def test_a_missing_bound_says_why():
    per_agent = {
        "family": ["PSRL", *["UCBHoeffding"] * 4],
        "c1": [np.nan, 0.1, 1, 1, 1],
        "step_size": ["", "", "own", "", ""],
        "guarantee": ["", "", "", "", "regret_bound"],
        "delta": [0.05] * 5,
        "planned_episodes": [50.0] * 5,
    }
    coords = {name: ("agent", values) for name, values in per_agent.items()}
    coords |= {name: ("mdp", [2]) for name in ("S", "A", "H", "reward_scale")}
    table = ql.stats.bound_summary(dataset(np.ones((5, 1, 1)), **coords))
    causes = ["only UCBHoeffding", "c1 is below", "step size", "random rewards", "episodes = 50"]
    assert all(cause in note for cause, note in zip(causes, table.note, strict=True))
    assert table.bound.isna().all()


@pytest.fixture
def grid():
    """On the choosing seeds, a0 wins on m0 and by the median, and a1 on m1 and by the mean."""
    choosing = [[[1, 1, 1], [2, 2, 50]], [[3, 3, 3], [4, 4, 4]], [[9, 9, 9], [9, 9, 9]]]
    held_out = np.arange(100, 118).reshape(3, 2, 3)
    return dataset(
        np.concatenate([choosing, held_out], -1),
        family=("agent", ["U", "U", "V"]),
        c1=("agent", [0.1, 0.2, np.nan]),
        gap_bound=(("agent", "mdp"), np.arange(6.0).reshape(3, 2)),
    )


def test_best_chooses_over_all_mdps_by_the_named_statistic(grid):
    by_mean = ql.stats.best(grid, pool=True)
    assert by_mean.loc["U", ["agent", "c1", "runs", "mean"]].tolist() == ["a1", 0.2, 6, 108.5]
    assert "gap_bound" not in by_mean
    by_median = ql.stats.best(grid, pool=True, statistic="median")
    assert by_median.loc["U", ["agent", "median"]].tolist() == ["a0", 102.5]
    with pytest.raises(ValueError, match="unknown statistic"):
        ql.stats.best(grid, statistic="q101")


def test_winners_hold_only_the_held_out_seeds(grid):
    each = ql.stats.winners(grid)
    assert each.winner.values.tolist() == [["a0", "a1"], ["a2", "a2"]]
    assert each.c1.sel(agent="U").values.tolist() == [0.1, 0.2]
    assert each.regret.sel(agent="U")[..., 0].values.tolist() == [[100, 101, 102], [109, 110, 111]]
    assert each.seed.values.tolist() == [3, 4, 5]
    pooled = ql.stats.winners(grid, pool=True)
    assert pooled.winner.values.tolist() == ["a1", "a2"]
    assert ql.stats.summary(pooled, pool=True)["mean"].tolist() == [108.5, 114.5]
    assert ql.stats.winners(grid.isel(mdp=1)).winner.values.tolist() == ["a1", "a2"]


def test_scaling_in_any_property_of_the_mdps():
    gaps = np.array([0.1, 0.2, 0.5, 1])
    results = dataset(np.ones((1, 4, 1, 2)) / gaps[:, None, None], [1, 2], min_gap=("mdp", gaps))
    assert ql.stats.scaling(results, "min_gap").exponent.item() == pytest.approx(-1)
    refusals = {"0 or less": [0, 1, 2, 3], "isfinite": [np.inf, 1, 2, 3], "number": list("abcd")}
    for message, values in refusals.items():
        with pytest.raises(ValueError, match=message):
            ql.stats.scaling(results.assign_coords(slip=("mdp", values)), "slip")
    with pytest.raises(ValueError, match='add "hardness" to measure='):
        ql.stats.scaling(results, "inverse_gaps")


def test_so_far_keeps_slow_runs_and_one_episode():
    results = unfinished([[[30, 30, 30]], [[30, 20, 0]], [[0, 0, 0]]])
    part = ql.stats.so_far(results)
    assert dict(part.sizes) == {"agent": 2, "mdp": 1, "seed": 2, "episode": 2}
    assert "total" not in part
    assert ql.stats.summary(part)["mean"].tolist() == [30, 30]
    assert ql.stats.so_far(results, episode=30).total.values.tolist() == [[[30]], [[30]]]
    xr.testing.assert_equal(ql.stats.so_far(results.switches), part.switches)
    for variable in ("regret", "switches", "total"):
        with pytest.raises(ValueError, match="so_far"):
            ql.stats.summary(results, variable)
    with pytest.raises(ValueError, match="no run"):
        ql.stats.so_far(unfinished([[[0]]]))


def test_so_far_has_no_gaps_whichever_runs_have_begun():
    rng = np.random.default_rng(0)
    for _ in range(20):
        results = unfinished(rng.choice([0, 10, 30], (3, 3, 2), p=[0.6, 0.2, 0.2]))
        part = ql.stats.so_far(results).regret
        assert part.size
        assert pd.notna(part.values).all()
