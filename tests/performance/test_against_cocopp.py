"""The exhibits' numbers against cocopp's own, on two published archives."""

import numpy as np
import pandas as pd
import pytest

from optscout.formats.coco import write_coco
from optscout.formats.sources import read_source
from optscout.performance.costs import cost_table
from optscout.performance.ert import ert_table, restart_ecdfs
from optscout.report.ert_tables import TARGETS, measured

BUDGETS = [10, 100, 1000, 100_000]
THEIRS = f"""
import json, sys, numpy as np, cocopp
from cocopp import bestalg, testbedsettings, toolsstats

np.random.seed(0)
sets = [cocopp.pproc.DataSetList(path).dictByDim()[2].dictByFunc() for path in sys.argv[1:]]
name = testbedsettings.current_testbed.reference_algorithm_filename
best, rows, targets = bestalg.load_reference_algorithm(name), [], {list(TARGETS)}
for f in range(1, 25):
    pair = [each[f][0] for each in sets]
    tests, winners = toolsstats.significance_all_best_vs_other(pair, targets)
    for i, data in enumerate(pair):
        drawn = data.evals_with_simulated_restarts(targets, samplesize=3000)
        for t, target in enumerate(targets):
            times = np.array(drawn[t], dtype=float)
            times[np.isnan(times)] = np.inf
            rows.append(dict(
                ert=data.detERT([target])[0], reference=best[2, f].detERT([target])[0],
                p=tests[t][1] if winners[t] == i else np.nan, source=i, function=str(f),
                target=target, percentile_90=np.sort(times)[int(0.9 * len(times))],
                shares=[(times <= 2 * budget).mean() for budget in {BUDGETS}],
            ))
print(json.dumps(rows, default=float))
"""


@pytest.fixture(scope="module")
def compared(reference_data, tmp_path_factory, with_cocopp):
    """The runs, and our rows beside cocopp's."""
    folder = tmp_path_factory.mktemp("cocopp")
    names = "BFGS_ros_2009_d2_d10.tgz", "BFGS-scipy-2019_d2_d3.zip"
    paths = [folder / name for name in names]
    for path in paths:  # cocopp unpacks an archive beside itself.
        path.write_bytes((reference_data / "coco-archives" / path.name).read_bytes())
    theirs = pd.DataFrame(with_cocopp(THEIRS, *paths))
    parts = (read_source(path).assign(algorithm=str(i)) for i, path in enumerate(paths))
    runs = pd.concat(parts).query("dimension == 2").reset_index(drop=True)
    ours, is_of_2009 = measured(runs, list(TARGETS))
    assert is_of_2009
    theirs["algorithm"] = theirs["source"].astype(str)
    both = ours.merge(theirs, on=["algorithm", "function", "target"], suffixes=("", "_theirs"))
    assert len(both) == 2 * 24 * len(TARGETS)
    return runs, both


@pytest.mark.parametrize("column", ["ert", "reference"])
def test_what_is_deterministic_is_equal(compared, column):
    _, both = compared
    np.testing.assert_allclose(both[column], both[f"{column}_theirs"], rtol=1e-9)


def test_p_values_are_equal_unless_a_run_failed_and_the_stars_always(compared):
    """cocopp ranks a failed run by its last .tdat line before the cut, and we by its best."""
    _, both = compared
    whole = (both["successes"] == both["runs"]).groupby([both["function"], both["target"]])
    whole = both[whole.transform("all")]
    assert len(whole) > 50
    np.testing.assert_allclose(whole["p"], whole["p_theirs"], atol=1e-8)  # Its Φ is approximate.
    equal = np.isclose(both["p"], both["p_theirs"], atol=1e-8)
    assert (equal.sum(), both["p"].count()) == (158, 168)
    for level in (0.05, 0.01, 0.001):
        assert (both["p_bonferroni"] < level).equals(24 * both["p_theirs"] < level)


def test_simulated_restarts_agree_within_their_sampling_error(compared):
    runs, both = compared
    solved = both[np.isfinite(both["ert"])]
    errors = np.abs(np.log(solved["percentile_90"] / solved["percentile_90_theirs"]))
    assert errors.mean() < 0.03
    ours = restart_ecdfs(runs, np.array(TARGETS), np.array(BUDGETS, dtype=float))
    theirs = pd.DataFrame(both["shares"].tolist()).groupby([both["algorithm"], both["function"]])
    ours = ours.droplevel(["suite", "dimension"]).sort_index()
    np.testing.assert_allclose(ours, theirs.mean().sort_index(), atol=0.04)


def test_unevenly_repeated_instances_weigh_alike(frame_of, tmp_path, with_cocopp):
    failed = ("a", 1, 900, {1: 5.0})
    runs = frame_of(*[failed] * 3, *[("a", 1, n, {n: 0.0}) for n in (300, 50, 70, 20)])
    runs = runs.assign(instance=[1, 1, 1, 1, 2, 2, 3])
    script = (
        "import sys, cocopp; (data,) = cocopp.pproc.DataSetList(sys.argv[1]);"
        "print(data.detERT([1e-3])[0])"
    )
    ert = with_cocopp(script, *write_coco(runs, tmp_path))
    assert ert == pytest.approx((3000 / 4 + 120 / 2 + 20) / (1 / 4 + 1 + 1))
    assert ert_table(runs, 1e-3)["ert"].item() == pytest.approx(ert)
    assert cost_table(runs, "ert", 1e-3)["cost"].item() == pytest.approx(ert)
    # Two of the three instances are solved within 70 evaluations.
    assert restart_ecdfs(runs, np.array([1e-3]), np.array([35.0])).iloc[0, 0] == 2 / 3
