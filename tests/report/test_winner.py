import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from optscout.performance.costs import cost_matrix
from optscout.performance.ert import ert_table
from optscout.report import winner
from optscout.report.verdict import verdict
from optscout.report.view import View


@pytest.fixture(scope="module")
def study(make_results):
    """A view of these ERTs: a row per BBOB function, and a column for each of "a", "b", …."""
    base = make_results(("a", "b"), 3, from_table=True)

    def build(rows, dimensions=(2,)):
        cells = [
            (name, "bbob", str(f), d, cost)
            for f, row in enumerate(rows, start=1)
            for d in dimensions
            for name, cost in zip("abcdef", row, strict=False)
        ]
        ert = pd.DataFrame(cells, columns=["algorithm", "suite", "function", "dimension", "ert"])
        costs = cost_matrix(ert.rename(columns={"ert": "cost"}), imputation="spent")
        return View(replace(base, ert=ert, costs=costs))

    return build


def said(view):
    return list(winner.lines(view))


def test_the_winner_is_followed_by_those_that_tie_and_those_that_lose(study):
    lines = said(study([(1, 16, 20), (4, 1, 20)] * 5 + [(np.inf,) * 3]))
    assert lines[0].startswith("a is the cheapest of 3 optimizers overall")
    assert "on 10 of 11 problems" in lines[0]
    assert lines[1].startswith("Tied with it")
    assert lines[1].endswith(": b (2.00× on 10 problems; solves 10 against 10).")
    assert lines[2].startswith("Significantly worse: c (10.0× on 10 problems")


def test_penalties_are_never_quoted_and_a_third_changes_nothing(study):
    rows = [(2, 3, 1), (2, 3, 900), (5, np.inf, 4000), (np.inf, np.inf, 7), (1, 1.5, np.inf)]
    for width in (2, 3):
        text = " ".join(said(study([row[:width] for row in rows])))
        assert "b (1.50× on 3 problems; solves 3 against 4)" in text
    assert "b (solves 0 against 2)" in said(study([(1, np.inf)] * 2))[1]


def test_a_smaller_budget_is_not_held_against_an_optimizer(make_results):
    full, short = (make_results(("a",), 24, budget=budget) for budget in (2000, 40))
    runs = pd.concat([full.runs, short.runs.assign(algorithm="b")], ignore_index=True)
    both = replace(full, runs=runs, ert=ert_table(runs, full.target), budgets={"a": 2000, "b": 40})
    assert View(both).solved["a"] > View(both).solved["b"] + 6
    assert said(View(both))[0].startswith("a and b tie")


def test_a_winner_on_a_small_budget_is_said_to_be_that(make_results):
    results = make_results(functions=1)  # "a" is the quickest.
    runs = results.runs[results.runs["algorithm"] == "a"]
    budget = int(runs["evaluations"].max() / 2) + 1
    lines = said(View(replace(results, budgets=results.budgets | {"a": budget})))
    assert lines[0].startswith(f"a is the first of 3 optimizers within {budget} evaluations")
    assert any(line.startswith("Of the 2 that had a larger budget") for line in lines)


def test_the_diagram_and_the_table_tie_those_that_the_headline_does(study, monkeypatch):
    # By Nemenyi's test, a and c would tie: they are only one rank apart.
    view = study([(1, 16, 4.5), (4, 1, 4.5)] * 5)
    monkeypatch.setattr(winner, "_draw_ties", lambda view, ranks, cliques: cliques)
    (diagram,), (table,) = winner.tie_diagram(view), winner.head_to_head(view)
    assert diagram.figure == [("a", "b"), ("b", "c")]
    assert [cell.strong for cell in table.rows[0][1:]] == [False, False, True]
    assert re.match(r"Tied with it.*: b \(", said(view)[1])
    assert said(view)[2].startswith("Significantly worse: c (")


def test_a_choice_is_credited_only_with_what_held_out_runs_show(make_results):
    assert re.search(r"held-out runs, costs 0\.\d+ times", said(View(make_results()))[-2])
    assert "held-out" not in " ".join(said(View(make_results(instances=1))))


# Winning all of n functions has the two-sided chance 2 / 2ⁿ, times the number of pairs.
@pytest.mark.parametrize(("costs", "needed"), [((1, 2), 6), ((1, 2, 3), 7), ((1, 2, 3, 4, 5), 9)])
def test_too_few_functions_are_told_how_many_are_needed(study, costs, needed):
    few = study([costs] * (needed - 1), dimensions=(2, 3, 5))
    assert f"needs {needed}, and there are {needed - 1}." in said(few)[2]
    assert said(study([costs] * needed))[1].startswith("Significantly worse: b (2")


def test_on_a_single_function_the_runs_decide(make_results):
    many, few = (said(View(make_results(functions=1, instances=n)))[1] for n in (8, 2))
    assert many.startswith("Significantly worse on these problems")
    assert few.startswith("Tied with it")


def test_an_exact_tie_names_no_winner(study):
    assert said(study([(1, 3), (3, 1)]))[0].startswith("a and b tie")


def test_nothing_solved_is_told_apart_from_nothing_shared(study):
    assert said(study([(np.inf, np.inf)]))[0].startswith("No optimizer reached the target")
    results = study([(1, 2), (1, 2)]).results
    disjoint = View(replace(results, ert=results.ert.iloc[[0, 3]], costs=None))
    assert said(disjoint)[0].startswith("The optimizers cannot be ranked")


def test_each_group_and_dimension_has_its_winner(study):
    rows = [(1, 8, 2)] * 5 + [(9, 1, 3)] * 3 + [(9, np.inf, 3)] + [(5, 5, 7)]
    (table,) = winner.group_table(study(rows, dimensions=(2, 5)))
    found = table.data.set_index("group")
    groups = ["Separable", "Moderate conditioning", "Ill-conditioned"]
    assert list(found.index) == ["All functions", *groups, "2-D", "5-D"]
    assert list(found["problems"]) == [20, 10, 8, 2, 10, 10]
    assert list(found.loc[groups, "winner"]) == ["a", "c", "a; b"]
    assert list(found.loc[groups, "next"]) == ["c", "b", "c"]
    assert list(found.loc[groups, "next_solved"]) == [10, 6, 2]
    assert list(found.loc[groups, "ratio"]) == pytest.approx([2, 1 / 3, 1.4])


def test_the_printed_lines_name_the_winner_after_the_selectors_answer(hostile):
    lines, own = verdict(hostile.results), said(View(hostile.results))
    assert lines[0].startswith(("Yes:", "No:", "Not shown:"))
    assert lines[-len(own) :] == own
