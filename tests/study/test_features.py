"""A study's designs, grids and own feature functions."""

import numpy as np
import pytest

import optscout
from optscout.errors import InputError
from optscout.study.loading import study_of
from optscout.study.prepare import prepare

STUDY = """
[problems]
functions = 1
dimensions = 2
[features]
groups = "basic"
points_per_dimension = 8
"""


def test_keys_follow_the_design_the_grid_and_edits_to_a_function(planned, tmp_path):
    def unit(*overrides):
        (only,) = planned(STUDY, *overrides).features()
        return only

    script, own = tmp_path / "mine.py", "features.own=mine.py:Top"
    script.write_text("def Top(X, y): return {'y': y.max(), 'none': float('nan')}")
    first = unit(own)
    row = first.execute()
    assert (row["raw"]["top.y"], row["normalized"]["top.y"]) == (
        row["raw"]["basic.objective_max"],
        1,
    )
    assert row["reasons"] == {"top.none": "top returned NaN"}
    assert unit(own).key == first.key
    script.write_text("def Top(X, y): return len(y)")
    assert unit(own).execute()["raw"]["top.value"] == 16

    gridded = unit("features.design=sobol", "features.blocks=4")
    assert gridded.execute()["raw"]["basic.cells_filled"] == 16  # As only a Sobol net fills them.
    others = [unit(), unit(own), unit("features.design=sobol"), unit("features.blocks=4")]
    assert len({each.key for each in (first, gridded, *others)}) == 6
    assert unit("features.design=latin-hypercube", "features.blocks=3").key == unit().key


def test_a_selector_learns_from_a_notebooks_features(notebook, tmp_path):
    scope = notebook("def spread(X, y):\n    return {'sd': y.std(), 'mean': y.mean()}")
    study = {
        "problems": {"functions": [1, 2, 5], "dimensions": 2, "instances": [1, 2]},
        "optimizers": ["slsqp", "nelder-mead"],
        "budget_per_dimension": 100,
        "features": {"groups": "pca", "own": scope["spread"]},
        "selector": {"plan": False, "exponents": [0], "feature_sets": {"mine": "spread"}},
    }
    results = optscout.run(study, tmp_path, workers=0)
    assert results.selector.feature_names == ("spread.mean", "spread.sd")
    assert np.isfinite(results.features["spread.sd"]).all()


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"groups": "gcm", "blocks": 100}, "features: gcm holds at most 4,000 cells"),
        ({"design": "sobel"}, "did you mean 'sobol'"),
        ({"own": lambda X, y: 1}, "features.own: '<lambda>' cannot name your features"),
        ({"own": {"function": lambda X: 1, "label": "a"}}, r"cannot be called as .*\(X, y\)"),
        ({"own": {"function": lambda X, y: {"a b": 1}, "label": "a"}}, "the name 'a b'"),
        ({"own": {"function": lambda X, y: {"b": y}, "label": "a"}}, "each one real number"),
    ],
)
def test_faults_are_named(features, message):
    study = {
        "problems": {"functions": 1, "dimensions": 2},
        "features": {"groups": "pca"} | features,
    }
    with pytest.raises(InputError, match=message):
        next(prepare(study_of(study))[0].features()).execute()
