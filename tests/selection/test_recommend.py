import io
import json
from pathlib import Path

import numpy as np
import pytest

from optscout.errors import InputError
from optscout.features.compute import compute_features
from optscout.features.design import latin_hypercube
from optscout.problems.generated import generated
from optscout.problems.problem import Box
from optscout.selection.recommendation import recommend
from optscout.selection.selector import Member, Ranker, Selector, Turn
from optscout.selection.storage import load_selector
from optscout.selection.svr.estimator import OneSidedSVRSelector


def points(n=250, d=5, seed=0):
    return latin_hypercube(Box.cube(-5, 5, d), n, np.random.default_rng(seed))


def bowl(X):
    return ((X - 1) ** 2 * np.logspace(0, 3, X.shape[1])).sum(axis=1)


def svr(groups):
    X = points(100)
    rows = [
        compute_features(X, generated(n, 5, 1).evaluate(X), groups="ela_meta", normalize=True)
        for n in range(1, 9)
    ]
    costs = np.random.default_rng(0).uniform(1, 9, (8, 2))
    fitted = OneSidedSVRSelector().fit([list(row.values()) for row in rows], costs)
    notes = {"groups": groups, "functions": [f"f{n}" for n in range(1, 9)]}
    ranker = Ranker(fitted, ("a", "b"), tuple(rows[0]), fitted.X_fit_)
    members = {name: Member(name, {}) for name in "ab"}
    return Selector((Turn(ranker=0),), ("a", "b"), (ranker,), members, notes)


def test_a_studys_svr_serves_too_and_knows_its_own_sample():
    X = points(100)
    found = recommend(X, generated(3, 5, 1).evaluate(X), svr(["ela_meta"]))
    assert set(found.costs) == {"a", "b"}
    assert found.nearest[0][:2] == ("f3", 0)


def test_what_cannot_be_answered_is_refused(optscout_command, tmp_path):
    X = points()
    with pytest.raises(InputError, match="y is constant"):
        recommend(X, np.ones(len(X)), svr(["ela_meta"]))
    with pytest.raises(InputError, match="needs --selector"):
        optscout_command("recommend", "sample.csv")
    with pytest.raises(InputError, match="needs ela_conv, which a sample alone cannot give"):
        recommend(X, bowl(X), svr(["ela_meta", "ela_conv"]))
    with pytest.raises(InputError, match="cannot read the selector"):
        load_selector(tmp_path)
    np.savez(pickled := io.BytesIO(), header=np.array([{}], dtype=object))
    (tmp_path / "selector.npz").write_bytes(pickled.getvalue())
    with pytest.raises(InputError, match="not a saved selector"):
        load_selector(tmp_path)


@pytest.mark.parametrize(
    ("X", "warning"),
    [
        (points(20), "has 20 points, and the selector expects 100"),
        (points(60, 3), "has 3 dimensions"),
        (np.random.default_rng(0).uniform(-5, 5, (100, 5)), "not a Latin hypercube"),
        (points(100) * np.logspace(0, -3, 100)[:, None], "do not cover their box evenly"),
    ],
)
def test_warnings(X, warning):
    (selector := svr(["ela_meta"])).notes.update(dimensions=[5], points_per_dimension=20)
    assert any(warning in text for text in recommend(X, bowl(X), selector).warnings)


def test_the_command_on_an_earlier_scouts_workspace(optscout_command):
    X, workspace = points(20, 2), Path(__file__).parents[1] / "study/released/selectors/scout"
    np.savetxt("sample.csv", np.column_stack([X, bowl(X)]), delimiter=",")
    found = json.loads(
        optscout_command("recommend", "sample.csv", "--selector", workspace, "--json")
    )
    assert {row["optimizer"] for row in found["ranking"]} == {"cma-es", "ls-fminbnd"}
    assert found["ranking"][0]["predicted_cost"] == 1
    assert len(found["nearest"]) == 3
