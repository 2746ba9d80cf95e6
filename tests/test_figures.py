"""Figures for papers and the report, on Datasets made by hand."""

import re

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.stats
from test_stats import dataset
from test_tables import unfinished

import qlucb_jax as ql
from qlucb_jax.report import blocks
from qlucb_jax.stats.guarantees import CHAIN

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def undrawn(monkeypatch):
    """Make the report's figures, and skip the slow step of turning them into pixels."""
    monkeypatch.setattr(blocks, "png", lambda *_: plt.close("all") or b"")


def growing(agents, mdps=1, seeds=4, **coords):
    episodes = np.array([1, 4, 9])
    factors = np.arange(1, agents * mdps * seeds + 1).reshape(agents, mdps, seeds, 1)
    return dataset(factors * episodes, episodes, **coords)


def meaning(ax):
    return " ".join(ax.get_legend().get_title().get_text().split())


@pytest.mark.lowest
@pytest.mark.parametrize("is_own", [True, False])
def test_a_paper_figure_fits_its_column_and_embeds_truetype(tmp_path, is_own):
    before = dict(mpl.rcParams)
    with ql.plot.paper(3.25):
        ax = ql.plot.regret(growing(5), ax=None if is_own else plt.subplots()[1])
        ax.figure.savefig(tmp_path / "f.pdf")
        ax.figure.draw_without_rendering()
        legend = ax.get_legend().get_window_extent()
        assert 0 <= legend.y0 < legend.y1 <= ax.xaxis.label.get_window_extent().y0
        assert 0 <= legend.x0 < legend.x1 <= ax.figure.bbox.x1
    pdf = (tmp_path / "f.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 234 " in pdf
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert dict(mpl.rcParams) == before


def test_curves_carry_their_labels():
    ax = ql.plot.regret(growing(2).assign_coords(agent=["a\rb", "_c"]))
    assert [text.get_text().lstrip("\u200b") for text in ax.legend().get_texts()] == ["a b", "_c"]


@pytest.mark.parametrize("orders", [[0, 8], [0, 12, 24, 1], list(range(40))])
def test_agents_shown_together_differ_in_colour_and_in_grey(orders):
    lines = ql.plot.regret(growing(len(orders), order=("agent", orders))).lines
    assert len({line.get_color() for line in lines}) == len(orders)
    assert len({(line.get_marker(), str(line._dash_pattern)) for line in lines}) == len(orders)


@pytest.mark.parametrize(
    ("rate", "divisor"), [("log", np.log([2, 5, 10])), ("sqrt", [1, 2, 3]), ("linear", [1, 4, 9])]
)
def test_a_divided_curve_and_its_standard_error(rate, divisor):
    ax = ql.plot.regret(growing(1), band="mean", divide_by=rate)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 2.5 * np.array([1, 4, 9]) / divisor)
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx((2.5 + scipy.stats.sem([1, 2, 3, 4])) * 9 / divisor[-1])
    assert "standard error" in meaning(ax)


def test_a_distant_outlier_does_not_flatten_the_distribution():
    runs = np.append(np.linspace(700, 710, 199), 9000)
    first, second = ql.plot.distribution(dataset([[runs], [np.full(200, 3e4)]]))
    assert first.patches[0].get_data().values.sum() == 199
    assert first.lines[1].get_xdata().tolist() == [9000]
    to_panel = first.transData + first.transAxes.inverted()
    low, high, outlier = to_panel.transform([(700, 0), (710, 0), (9000, 0)])[:, 0]
    assert high - low > 0.5
    assert high < outlier < 1
    assert second.texts[0].get_text() == "No spread"


def test_sensitivity_puts_both_bonus_constants_on_one_axis():
    results = growing(
        4,
        family=("agent", ["U", "U", "V", "V"]),
        c1=("agent", [0.2, 0.1, np.nan, np.nan]),
        bonus_scale=("agent", [np.nan, np.nan, 1, 2]),
        gap_bound=(("agent", "mdp"), np.arange(4.0)[:, None]),
    )
    ax = ql.plot.sensitivity(results, statistic="q100")
    assert [line.get_label() for line in ax.lines] == ["U", "V"]
    assert ax.lines[0].get_xydata().tolist() == [[0.1, 72], [0.2, 36]]
    assert ax.lines[1].get_xydata().tolist() == [[1, 108], [2, 144]]
    assert ql.plot.sensitivity(results, "c1").lines[0].get_ydata().tolist() == [58.5, 22.5]


def test_scaling_fits_many_mdps_and_shows_zero_on_a_linear_axis():
    x = np.random.default_rng(0).uniform(1, 9, 200)
    points, fit = ql.plot.scaling(dataset(3 * x[None, :, None] ** 2, x=("mdp", x)), "x").lines
    assert points.get_linestyle() == "None"
    np.testing.assert_allclose(fit.get_ydata(), 3 * fit.get_xdata() ** 2)
    ax = ql.plot.scaling(growing(1, 3, slip=("mdp", [0.2, 0, 0.1])), "slip")
    assert ax.get_xscale() == "linear"
    assert ax.lines[0].get_xydata().tolist() == [[0, 58.5], [0.1, 94.5], [0.2, 22.5]]


def test_every_plot_of_an_unfinished_sweep_says_how_far_it_is():
    results = unfinished([[[30, 20, 0]] * 2] * 2).assign_coords(
        **{name: ("mdp", [2, 3]) for name in ("S", "A", "H", "reward_scale")},
        c1=("agent", [0.1, 0.2]),
        family=("agent", ["U", "U"]),
        guarantee=("agent", ["", ""]),
    )
    results = results.assign(dict.fromkeys(CHAIN, results.regret))
    results["v"] = results.total.expand_dims(step=2, state=2)
    results["visits"] = results.v.fillna(-1).astype(int).expand_dims(action=2)
    for name in set(ql.plot.__all__) - {"paper"}:
        ax = next(ax for ax in np.ravel(getattr(ql.plot, name)(results)) if ax.get_legend())
        is_final = name in ("values", "visits")
        expected = "4 of 12 runs, to episode 30" if is_final else "8 of 12 runs, to episode 20"
        assert f"Unfinished sweep: {expected} of 30" in meaning(ax), name
    curve = ql.plot.regret(results.isel(agent=0, mdp=0), "switches").lines[0]
    assert curve.get_xydata().tolist() == [[10, 15], [20, 30]]


@pytest.mark.usefixtures("undrawn")
def test_the_report_of_an_unfinished_sweep():
    page = ql.report.to_html(unfinished([[[30, 20, 0]], [[0, 0, 0]]]))
    assert "2 of 6 runs, to episode 20 of 30, without 1 of 2 agents" in page
    assert "After 20 episodes on m0, the mean regret of a0 is 30." in page
    assert "Not shown until more is finished: total." in page
    assert "none has saved an episode yet" in ql.report.to_html(unfinished([[[0, 0]]]))


@pytest.mark.lowest
@pytest.mark.usefixtures("undrawn")
def test_the_report_opens_with_the_winners_and_drops_nothing():
    results = growing(
        14,
        2,
        family=("agent", ["U"] * 10 + ["V"] * 4),
        c1=("agent", [*range(1, 11), *[np.nan] * 4]),
        epsilon=("agent", [np.nan] * 10 + [0.1, 0.1, 0.2, 0.2]),
        ties=("agent", [""] * 10 + ["first", "random"] * 2),
        slip=("mdp", [0, 0.1]),
        layout=("mdp", ["open", "walled"]),
        H=("mdp", [5, 5]),
        reward_scale=("mdp", [1, 1]),
    )
    results["counter"] = results.regret.where(results.family == "V")
    results["gap_sum"] = results.regret.isel(episode=-1, drop=True).where(results.seed > 0, np.inf)
    results["optimistic"] = results.regret > 0
    results["q_history"] = results.regret.expand_dims(step=2)
    page = ql.report.to_html(results)
    titles = re.findall("<h2>(.*)</h2>", page)
    assert titles[0] == "Result"
    assert titles[-5:] == ["counter", "gap_sum", "optimistic", "Not drawn", "Set-up"]
    assert re.findall(r"<td>(a\d+)</td>", page.split("</section>")[0]) == ["a0", "a0", "a10", "a10"]
    assert re.findall(r'alt="Sensitivity to (\w+)', page) == ["c1", "epsilon", "ties"]
    assert 'alt="The regret against slip' in page
    assert "The regret against layout" in page
    assert f"1 [{scipy.stats.binomtest(4, 4).proportion_ci().low:.4g}, 1]" in page
    assert "<td>q_history</td>" in page
    assert "Not shown" not in page


def test_proof_checks_pass_over_what_does_not_apply():
    results = growing(2, seeds=2)
    names = ("e1_holds", "e2_holds", "optimistic", "chain_final")
    results = results.assign(dict.fromkeys(names, results.regret > 0))
    results["gap_bound_slack"] = ("agent", "mdp", "seed"), [[[np.nan, np.nan]], [[np.inf, 2]]]
    np.testing.assert_array_equal(ql.stats.proof_checks(results).gap_bound_slack, [np.nan, 2])
