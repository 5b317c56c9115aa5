import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from optscout.performance.costs import cost_matrix
from optscout.report import curves, ert_tables, relative_costs, winner
from optscout.report.grid import Grid
from optscout.report.page import write_report
from optscout.report.rival import against_rival, remark
from optscout.report.selector_plots import nearest_functions
from optscout.report.view import View
from optscout.report.words import number


def text_of(page):
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    return html.unescape(re.sub(r"<[^>]*>", " ", body))


def stems(folder, pattern):
    return {path.stem for path in folder.glob(pattern)}


def test_every_exhibit_comes_in_both_its_formats(hostile):
    folder = hostile.folder
    figures, tables = stems(folder, "figures/*.pdf"), stems(folder, "tables/*.tex")
    assert (figures, tables) == (stems(folder, "figures/*.png"), stems(folder, "tables/*.csv"))
    assert {"selector-gap", "selector-neighbours-1"} <= figures
    assert {"convergence", "ecdf", "relative", "features"} <= {f.partition("-")[0] for f in figures}
    assert {"optimizers", "portfolio", "contributions", "selector-rival"} <= tables


def test_pdfs_embed_fonts_that_publishers_accept(hostile):
    pdf = (hostile.folder / "figures" / "selector-gap.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_differing_budgets_are_named(hostile):
    assert re.search(r"Budgets differ.*2,000 for .*; 500 for <b>\.", text_of(hostile.page))


def test_several_dimensions_get_their_own_tables_and_a_scaling_plot(make_results, tmp_path):
    results = make_results(functions=2, dimensions=(2, 5))
    text = text_of(write_report(results, tmp_path))
    assert {"ecdf-bbob-2d", "ecdf-bbob-5d", "scaling-bbob"} <= stems(tmp_path, "figures/*.pdf")
    assert "Budgets differ" not in text
    saved = pd.read_csv(tmp_path / "tables" / "ert-bbob-5d.csv")
    expected = results.ert[results.ert["dimension"] == 5]
    np.testing.assert_allclose(saved[["ert", "low", "high"]], expected[["ert", "low", "high"]])
    first = expected.iloc[0]
    assert f"{number(first['low'], 2)}–{number(first['high'], 2)} · 3/3" in text


@pytest.mark.parametrize(
    ("study", "said"),
    [
        ({"budget": 2}, "No optimizer reached the target"),
        ({"algorithms": ("a",)}, "no other optimizer"),
        ({"from_table": True}, "were imported"),
        ({"suites": ("own",), "optimum": np.nan, "measure": "fixed-budget"}, "optima are unknown"),
    ],
)
def test_thin_studies_say_what_they_lack(make_results, tmp_path, study, said):
    text = text_of(write_report(make_results(functions=2, **study), tmp_path))
    assert said in text
    assert "The selector against" not in text
    assert not re.search(r"\b(nan|inf|None)\b|<NA>", text)


def test_a_thousand_functions_make_a_small_page_and_full_files(make_results, tmp_path):
    page = write_report(make_results(functions=1000, suites=("many",), instances=1), tmp_path)
    assert page.stat().st_size < 300_000
    assert page.read_text(encoding="utf-8").count("<tr>") < 100
    assert "The first 50 of 1,000 rows" in text_of(page)
    assert len(pd.read_csv(tmp_path / "tables" / "ert-many-2d.csv")) == 3000
    assert "\nf1000 & " in (tmp_path / "tables" / "ert-many-2d.tex").read_text(encoding="utf-8")


def test_other_measures_show_their_own_costs(make_results):
    results = make_results(functions=2, measure="fixed-budget", budget=20)
    (table,) = relative_costs.cost_tables(View(results))
    runs = results.runs.query("algorithm == 'b' and function == '1'")
    error = np.exp(np.mean([np.log(values[-1]) for values in runs["trace_values"]]))
    assert table.rows[0][2].text == number(error, 3)


def test_convergence_is_drawn_on_log_scales(make_results, monkeypatch):
    results = make_results(functions=1, budget=20)
    monkeypatch.setattr(Grid, "plot", lambda grid, *words: grid)
    (grid,) = curves.convergence_plots(View(results))
    assert (grid.x.log, grid.y.log) == (True, True)
    runs = results.runs.query("algorithm == 'a'")
    for budget, drawn in np.transpose(grid.panels[0].marks[0][:2])[1::9]:
        traces = zip(runs["trace_evaluations"], runs["trace_values"], strict=True)
        best = [values[times <= 2 * budget].min() for times, values in traces]
        assert drawn == pytest.approx(np.prod(best) ** (1 / 3))


def test_too_few_runs_for_a_star_are_told_how_many_are_enough(make_results):
    def table(runs):
        return next(ert_tables.ert_tables(View(make_results(("a", "b"), 4, instances=runs))))

    enough = int(re.search(r"too few runs: (\d+) a problem.*study has 3", table(3).caption)[1])
    assert not (table(enough - 1).data["p_holm"] < 0.05).any()
    assert (table(enough).data["p_holm"] < 0.05).any()


def test_head_to_head_is_read_from_row_to_column(make_results):
    results = make_results(("slow", "quick"), 8, from_table=True)
    ert = results.ert.assign(ert=[1.0] + [4] * 7 + [2] + [1] * 7)
    (table,) = winner.head_to_head(View(replace(results, ert=ert)))
    assert table.header == ["Optimizer", "quick", "slow"]
    won, lost = table.rows[0][2], table.rows[1][1]
    # Of 256 sign patterns, four lose or win at most the smallest difference.
    assert (won.text, won.detail, won.strong) == ("7 : 1", "0.324× · p = 0.016", True)
    assert (lost.text, lost.strong) == ("1 : 7", False)


def test_neighbours_agree_with_all_pairwise_distances(hostile):
    (validated,) = hostile.results.validations
    features = pd.DataFrame(validated.dataset.features)
    centres = features.rank(pct=True).groupby(validated.dataset.functions).median()
    for function, row in nearest_functions(validated).iterrows():
        distances = ((centres.drop(function) - centres.loc[function]) ** 2).sum(axis=1) ** 0.5
        assert row["distance"] == pytest.approx(distances.min())
        assert distances[row["neighbour"]] == pytest.approx(distances.min())


@pytest.mark.parametrize(("others", "finding"), [(4, "that holds"), (0, "that does not hold")])
def test_the_papers_remark_on_its_rival_is_checked(make_results, others, finding):
    rivals = ("NEWUOA", "BIPOP-CMA-ES")
    algorithms = (*rivals, *"wxyz"[:others])
    view = View(make_results(algorithms, rival_oracle=rivals, validations=[("instance", "paper")]))
    expected = view.costs.relative[list(rivals)].min(axis=1).median()
    assert against_rival(view)["rival_median"].item() == pytest.approx(expected)
    assert finding in next(remark(view))


def test_a_crowd_of_published_optimizers_shows_the_portfolio(
    reference_data, make_results, tmp_path
):
    types = {"function": str, "successes": "Int64", "runs": "Int64"}
    table = pd.read_csv(reference_data / "bbob-published-ert.csv", dtype=types)
    ert = table.query("dimension == 10 and target == 1e-3")
    ert = ert.assign(suite="bbob", low=np.nan, high=np.nan)
    portfolio = ("BFGS", "BIPOP-CMA-ES", "LSfminbnd", "LSstep")
    results = replace(
        make_results(functions=2, from_table=True),
        ert=ert,
        costs=cost_matrix(ert.rename(columns={"ert": "cost"}), imputation="paper"),
        portfolio=portfolio,
    )
    text = text_of(write_report(results, tmp_path))
    # The paper's figures for the oracle and for the costliest failure.
    assert re.search(r"portfolio's oracle.*1\.454.*4\.169", text)
    assert "58,731" in text
    assert set(portfolio) <= set(View(results).featured)
    assert len(View(results).featured) <= 10
    assert pd.read_csv(tmp_path / "tables" / "ert-bbob-10d.csv")["algorithm"].nunique() == 55
