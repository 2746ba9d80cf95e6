import numpy as np
import pytest
import scipy.stats
import xarray as xr

import qlucb_jax as ql

LAWS = {
    "normal": lambda rng, size: rng.normal(10, 1, size),
    "skewed": lambda rng, size: rng.lognormal(0, 1, size),
    "bimodal": lambda rng, size: rng.normal(np.where(rng.random(size) < 0.1, 20, 5), 1),
}
TRIALS = 1000


def dataset(regret, episodes=None, **coords):
    """Results from an array [agent, mdp, seed] or [agent, mdp, seed, episode]."""
    regret = np.asarray(regret, float)
    regret = regret[..., None] if regret.ndim == 3 else regret
    labels = {
        "agent": [f"a{i}" for i in range(len(regret))],
        "mdp": [f"m{i}" for i in range(regret.shape[1])],
    }
    labels |= {
        "seed": np.arange(regret.shape[2]),
        "episode": [100] if episodes is None else episodes,
    }
    return xr.Dataset({"regret": (tuple(labels), regret)}, labels | coords)


def truths(sample):
    median, q5, q95 = np.quantile(sample, [0.5, 0.05, 0.95])
    smooth = {"mean": sample.mean(), "iqm": scipy.stats.trim_mean(sample, 0.25)}
    return smooth | {"median": median, "q5": q5, "q95": q95, "cvar95": sample[sample > q95].mean()}


def coverage(table, name, truth):
    return ((table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])).mean()


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("seeds", [1, 5, 30, 200, 500, 2000, 6000])
def test_intervals_cover(law, seeds):
    rng = np.random.default_rng(seeds)
    table = ql.stats.summary(dataset(LAWS[law](rng, (1, TRIALS, seeds))))
    for name, truth in truths(LAWS[law](rng, 4_000_000)).items():
        assert coverage(table, name, truth) >= (
            0.93 if name in ("median", "q5", "q95") else 0.91
        ), name
    if seeds >= 2000:
        assert np.isfinite(table.to_numpy()).all()
    if seeds <= 30:
        assert np.isinf(table[["q95_high", "cvar95_low", "cvar95_high"]].to_numpy()).all()


def test_estimates_match_scipy():
    sample = LAWS["skewed"](np.random.default_rng(0), 1000)
    row = ql.stats.summary(dataset(sample[None, None])).iloc[0]
    assert row[list(truths(sample))].to_dict() == pytest.approx(truths(sample))
    found = ql.stats.quantile(dataset(sample[None, None]), 0.9).squeeze()
    expected = scipy.stats.quantile_test(sample, p=0.9).confidence_interval()
    assert (found.low, found.high) == tuple(expected)
    found = ql.stats.tail_probability(dataset(sample[None, None]), 5).squeeze()
    expected = scipy.stats.binomtest(int((sample > 5).sum()), 1000).proportion_ci()
    assert (found.low.item(), found.high.item()) == pytest.approx(tuple(expected))


def test_pooling_resamples_mdps():
    rng = np.random.default_rng(0)
    results = dataset(rng.normal(size=(TRIALS, 60, 1)) + 0.3 * rng.normal(size=(TRIALS, 60, 20)))
    pooled, truth = (
        ql.stats.summary(results, pool=True),
        truths(rng.normal(0, 1.09**0.5, 4_000_000)),
    )
    assert all(coverage(pooled, name, truth[name]) >= 0.91 for name in truth)
    assert np.isfinite(pooled[["mean_low", "median_high"]].to_numpy()).all()
    assert pooled.equals(ql.stats.summary(results, pool=True))
    as_seeds = ql.stats.summary(dataset(results.regret.values.reshape(TRIALS, 1, -1)))
    assert coverage(as_seeds, "mean", 0) < 0.5


def test_compare_pairs_seeds_and_covers():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(TRIALS, 300))
    table = ql.stats.compare(
        dataset([shared + rng.normal(0, 0.2, shared.shape) + shift for shift in (0, -0.5)])
    )
    assert coverage(table, "difference", -0.5) >= 0.91
    assert coverage(table, "improvement", scipy.stats.norm.cdf(0.5 / 2.08**0.5)) >= 0.91
    assert (table.difference_high - table.difference_low).max() < 0.1
    tied = ql.stats.compare(dataset([[[1, 2, 3]], [[2, 2, 0]]]), "a1", "a0")
    assert tied.improvement.item() == pytest.approx(6 / 9)


def test_the_exponent_of_a_power_law():
    rng, k = np.random.default_rng(0), np.unique(np.geomspace(1, 10**4, 30).astype(int))
    noise = rng.lognormal(0, 0.5, (2, 300, 100, 1)) * rng.uniform(0.8, 1.2, (2, 300, 100, len(k)))
    table = ql.stats.exponent(dataset(noise * k ** np.array([0.5, 1])[:, None, None, None], k))
    assert table.loc["a0"].exponent.to_numpy() == pytest.approx(0.5, abs=0.03)
    assert coverage(table.loc["a0"], "exponent", 0.5) >= 0.91
    exact = ql.stats.exponent(dataset([[[k**0.5]], [[3.0 * k]]], k))
    assert exact.exponent.tolist() == pytest.approx([0.5, 1])
    assert exact.still_linear.tolist() == [False, True]


def test_scaling_in_several_sizes():
    s, h = np.meshgrid([2, 4, 8, 16], [3, 9, 27])
    noise = np.random.default_rng(0).lognormal(0, 0.1, (TRIALS, 12, 1, 1))
    regret = (s**0.5 * h**2.0).reshape(-1, 1, 1) * noise * np.array([1, 1.4])
    table = ql.stats.scaling(dataset(regret, [50, 100], S=("mdp", s.ravel()), H=("mdp", h.ravel())))
    for size, power in (("S", 0.5), ("H", 2)):
        assert table.xs(size, level="size").exponent.mean() == pytest.approx(power, abs=0.01)
        assert coverage(table.xs(size, level="size"), "exponent", power) >= 0.91
    assert not table.still_linear.any()


def test_episodes_to_gap():
    results = dataset([[[[10, 11, 21, 22], [10, 20, 30, 40]]]], [10, 20, 30, 40])
    assert ql.stats.episodes_to_gap(results, 0.5).values.tolist() == [[[20, np.inf]]]
    assert ql.stats.episodes_to_gap(results, 0.5, stay=True).values.tolist() == [[[40, np.inf]]]
    assert ql.stats.quantile(ql.stats.episodes_to_gap(results, 0.5), 0.9).estimate == np.inf


def test_best_reports_on_seeds_that_did_not_choose():
    regret = [
        [[5, 5, 1, 1], [1, 1, 1, 1]],
        [[2, 2, 9, 7], [2, 2, 2, 2]],
        [[3, 3, 0, 0], [3, 3, 3, 3]],
    ]
    table = ql.stats.best(dataset(regret, c1=("agent", [0.1, 1, 10]), family=("agent", ["U"] * 3)))
    assert table[["c1", "mean", "on_edge"]].values.tolist() == [[1, 8, False], [0.1, 1, True]]


def test_more_reward_is_better():
    results = dataset([[[1, 1]], [[2, 2]]], family=("agent", ["U"] * 2)).rename(regret="reward")
    assert ql.stats.best(results, "reward").agent.item() == "a1"
    assert ql.stats.compare(results, "a1", variable="reward").improvement.item() == 1


def test_unfinished_runs_and_missing_variables_are_refused():
    with pytest.raises(ValueError, match="partial"):
        ql.stats.summary(dataset([[[1, np.nan]]]))
    with pytest.raises(ValueError, match="variable"):
        ql.stats.summary(dataset([[[1, 2]]]), "reward")


def test_names_stay_text_in_exports():
    table = ql.stats.summary(
        dataset(-np.ones((3, 1, 2))).assign_coords(agent=["=1+1", "$x_1 50%", "<b>"])
    )
    assert "\n'=1+1,m0,2,-1.0," in ql.stats.to_csv(table)
    assert r"{\$x\_1 50\%}" in ql.stats.to_latex(table)
    assert r"{\textless{}b\textgreater{}}" in ql.stats.to_latex(table)
