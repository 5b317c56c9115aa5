import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds

from optscout import InputError, compute_features

X = np.random.default_rng(0).random((150, 2))
Y = np.sin(9 * X).sum(axis=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": X.T}, "transposed"),
        ({"X": X[..., None]}, "shape"),
        ({"X": X[:1], "y": Y[:1]}, "2 to 100,000 points"),
        ({"X": [], "y": []}, "2 to 100,000 points"),
        ({"X": np.zeros((150, 201))}, "at most 200 dimensions"),
        ({"X": [[1, 2], [3]], "y": [1, 2]}, "equal length"),
        ({"X": X + 1j}, "real numbers"),
        ({"y": ["high"] * 150}, "real numbers"),
        ({"y": X}, "one value per point"),
        ({"y": Y * np.nan}, "and 140 more"),
        ({"y": Y * np.nan, "drop_nonfinite": True}, "0 of 150 are finite"),
        ({"groups": "ela_met"}, "ela_meta"),
        ({"groups": []}, "no feature group"),
        ({"groups": "ela_conv"}, "`fun`"),
        ({"groups": "ela_conv", "fun": 3}, "callable"),
        ({"groups": "ela_conv", "fun": lambda x: x}, "one number"),
        ({"groups": "ela_conv", "fun": lambda x: None}, "None"),
        ({"bounds": (0.5, 1)}, "outside the bounds"),
        ({"bounds": (1, 0)}, "low at most high"),
        ({"bounds": (0, np.inf)}, "finite"),
        ({"bounds": [(0, 1)] * 3}, "each of the 2 dimensions"),
        ({"seed": -1}, "seed"),
        ({"cluster_cut": "tree"}, "flacco"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        compute_features(**{"X": X, "y": Y} | change)


@pytest.mark.parametrize(
    "form",
    [
        {"X": pd.DataFrame(X), "y": pd.Series(Y)},
        {"X": X.tolist(), "y": Y[:, None]},
        {"X": np.asfortranarray(X), "y": np.repeat(Y, 2)[::2]},
        {"bounds": Bounds([0, 0], [1, 1])},
        {"bounds": [(0, 1), (0, 1)]},
    ],
)
def test_every_form_of_input_gives_the_same_features(form):
    plain = {"X": X, "y": Y, "bounds": (0, 1), "normalize": True}
    assert compute_features(**plain | form) == compute_features(**plain)


def test_the_sample_is_left_alone_and_the_function_may_overwrite_its_argument():
    def careless(x):
        value, x[:] = np.sin(9 * x).sum(), 0
        return value

    points, values = X[:30].copy(), Y[:30].copy()
    points.flags.writeable = values.flags.writeable = False
    groups = ["ela_conv", "ela_local", "ela_curv", "ic", "nbc"]
    expected = compute_features(points, values, groups=groups, fun=lambda x: np.sin(9 * x).sum())
    assert compute_features(points, values, groups=groups, fun=careless) == expected
