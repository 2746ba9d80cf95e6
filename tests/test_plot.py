"""Plots and the report, and every function of results on awkward selections."""

import base64
import html
import re
from functools import partial

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest

import qlucb_jax as ql

NAMES = ["<b>", "$x_1", "50% $a$", "=1+1", "_hidden"]
PLOTS = {name: getattr(ql.plot, name) for name in ql.plot.__all__ if name != "paper"} | {
    "mean": partial(ql.plot.regret, band="mean", log=True, bounds=True),
    "pooled": partial(ql.plot.tail, pool=True),
}
TABLES = [
    "summary",
    "mean",
    "compare",
    "best",
    "exponent",
    "scaling",
    "bound",
    "proof_steps",
    "proof_checks",
]
STATS = {name: getattr(ql.stats, name) for name in TABLES} | {
    "quantile": partial(ql.stats.quantile, q=[0.1, 0.5], pool=True),
    "tail_probability": partial(ql.stats.tail_probability, threshold=3),
    "episodes_to_gap": partial(ql.stats.episodes_to_gap, target=0.1),
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def results():
    agents = dict(
        zip(NAMES, ql.grid(ql.agents.UCBHoeffding, c1=[0.001, 0.003, 0.01, 0.1, 1]), strict=True)
    )
    mdps = {"<i>$": ql.mdps.river_swim(3, 5), "longer": ql.mdps.river_swim(4, 5)}
    return ql.run(agents, mdps, episodes=300, seeds=40, measure=("regret", "tables", "proof"))


SELECTIONS = {
    "one seed": lambda r: r.isel(seed=[0], agent=[0, 1]),
    "scalars": lambda r: r.isel(agent=4, mdp=0, seed=0),
    "one episode": lambda r: r.isel(episode=-1, agent=[0, 4]),
    "identical seeds": lambda r: r.isel(agent=[3, 4], seed=[0] * 30).assign_coords(seed=range(30)),
    "zero regret": lambda r: r.assign(regret=0 * r.regret).isel(agent=[0, 1]),
}
CANNOT = {
    "one seed": {"best"},
    "scalars": {"best", "compare", "scaling", "sensitivity"},
    "one episode": {"exponent", "scaling"},
    "zero regret": {"scaling"},
}


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.filterwarnings("error")
def test_every_function_handles_a_selection_or_says_why_not(results, selection):
    refused = set()
    for name, function in [*STATS.items(), *PLOTS.items()]:
        try:
            made = function(SELECTIONS[selection](results))
        except ValueError as error:
            refused.add(
                name
                if re.search(r"needs|two|logarithms|varies", str(error))
                else f"{name}: {error}"
            )
            continue
        if function in PLOTS.values():
            ax = np.ravel(made)[0]
            ax.figure.draw_without_rendering()
            assert ax.get_xlabel()
            assert ax.get_ylabel()
            plt.close("all")
    assert refused == CANNOT.get(selection, set())


def test_the_curve_and_band_are_the_stated_quantiles(results):
    regret, before = results.regret.isel(agent=1, mdp=0), dict(mpl.rcParams)
    ax = ql.plot.regret(regret, ax=plt.subplots()[1])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), regret.median("seed"))
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        regret.quantile(0.9, "seed")[-1]
    )
    assert "10–90% quantile" in ax.get_legend().get_title().get_text()
    assert dict(mpl.rcParams) == before


def test_the_tail_counts_runs_at_or_above(results):
    final = results.regret.isel(agent=1, mdp=0, episode=-1)
    x, y = ql.plot.tail(final).lines[0].get_data()
    np.testing.assert_allclose(y[1:], [(final >= value).mean() for value in x[1:]])


def test_colours_stay_with_agents_and_styles_override_them(results):
    whole = ql.plot.regret(results)[0]
    part = ql.plot.ecdf(
        results.sel(agent=NAMES[:1:-1], mdp="longer"), styles={"_hidden": {"c": "red"}}
    )
    assert [line.get_color() for line in part.lines] == [
        "red",
        *(line.get_color() for line in whole.lines[3:1:-1]),
    ]


def test_names_stay_text_unless_labels_replace_them(results):
    ax = ql.plot.regret(results.isel(mdp=0), labels={"<b>": r"$\alpha$"})
    ax.figure.draw_without_rendering()
    shown = [text.get_text() for text in ax.get_legend().get_texts()]
    assert shown == [r"$\alpha$", r"\$x_1", r"50% \$a\$", "=1+1", "_hidden"]


def test_a_bound_is_drawn_only_for_the_agent_it_covers(results):
    assert len(ql.plot.regret(results.isel(mdp=0), bounds=True).lines) == len(NAMES) + 1


@pytest.mark.lowest
def test_the_proofs_steps_keep_their_places_where_the_theorem_does_not_apply(results):
    steps = ql.stats.proof_steps(results)["bound"]
    assert len(steps) == 5 * 2 * 6
    assert np.isnan(steps["<b>", "longer", "Theorem 2"])
    expected = results.chain_eq7.sel(agent="<b>", mdp="longer")[:, -1].median()
    assert steps["<b>", "longer", "Recursion (7)"] == expected
    assert ql.plot.proof(results).ravel()[1].lines[0].get_xdata()[4] == expected


def test_a_profile_needs_to_know_the_episode(results):
    with pytest.raises(ValueError, match="drop=True"):
        ql.plot.profile(results.isel(episode=-1, drop=True))


@pytest.mark.lowest
def test_the_report_is_self_contained_and_keeps_names_as_text(results):
    page = ql.report.to_html(results, "<script>")
    assert not re.search(r"<b>|<i>|<script|Not shown", page)
    assert all(f"<td>{html.escape(name)}</td>" in page for name in NAMES)
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(link.startswith("data:") for link in links)
    tables = [base64.b64decode(link.split(",")[1]).decode() for link in links if "text/csv" in link]
    assert "\n'=1+1," in tables[0]
    assert page.count("<img") >= 8
