import io
import json

import numpy as np
import pytest

from optscout.errors import InputError
from optscout.features.compute import compute_features
from optscout.features.design import latin_hypercube
from optscout.problems.generated import generated
from optscout.problems.problem import Box
from optscout.selection.recommendation import load_selector, recommend
from optscout.selection.storage import from_bytes, to_bytes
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
    return from_bytes(to_bytes(fitted, ["a", "b"], list(rows[0]), notes))


def test_a_studys_svr_serves_too_and_knows_its_own_sample():
    X = points(100)
    found = recommend(X, generated(3, 5, 1).evaluate(X), svr(["ela_meta"]))
    assert set(found.costs) == {"a", "b"}
    assert found.nearest[0][:2] == ("f3", 0)


def test_what_cannot_be_answered_is_refused(finished, tmp_path):
    X = points()
    with pytest.raises(InputError, match="y is constant"):
        recommend(X, np.ones(len(X)), svr(["ela_meta"]))
    with pytest.raises(InputError, match="needs --selector"):
        load_selector(None)
    with pytest.raises(InputError, match="needs ela_conv, which a sample alone cannot give"):
        recommend(X, bowl(X), svr(["ela_meta", "ela_conv"]))
    with pytest.raises(InputError, match="cannot read the selector"):
        load_selector(tmp_path)
    with pytest.raises(InputError, match="this is a scout's procedure"):
        load_selector(finished.workspace.store.folder / "scout.npz")
    np.savez(pickled := io.BytesIO(), header=np.array([{}], dtype=object))
    (tmp_path / "selector.npz").write_bytes(pickled.getvalue())
    with pytest.raises(InputError, match="not a saved selector"):
        load_selector(tmp_path)


def test_the_command(finished, optscout, tmp_path):
    X = points(20, 3)
    np.savetxt(sample := tmp_path / "sample.csv", np.column_stack([X, bowl(X)]), delimiter=",")
    done = optscout("recommend", sample, "--selector", finished.workspace.store.folder, "--json")
    found = json.loads(done.stdout)
    assert {row["optimizer"] for row in found["ranking"]} == {"bfgs", "cma-es", "ls-fminbnd"}
    assert found["ranking"][0]["predicted_cost"] == 1
    assert len(found["nearest"]) == 3
    assert "warning: the sample has 20 points" in done.stderr
