"""Uses each Python name of release 0.1's manual, with the changelog's upgrade steps."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize

import optscout
from optscout.selection.storage import from_bytes


def bowl(x):
    return float(np.sum((x - 0.3) ** 2))


box = [(-1, 1)] * 2
for options in ({}, {"policy": "policy.json"}, {"method": "bfgs"}):
    result = optscout.minimize(bowl, box, 150, seed=0, **options)
    assert result.nfev <= 150
    assert result.fun == bowl(result.x) < 1e-4
through_scipy = optimize.minimize(
    bowl, [0, 0], method=optscout.minimize, bounds=box, options={"budget": 150, "seed": 0}
)
assert through_scipy.fun < 1e-4

X = np.random.default_rng(0).uniform(-1, 1, (60, 2))
features = optscout.compute_features(X, [bowl(x) for x in X], groups=["ela_meta"])
assert abs(features["ela_meta.quad_simple.adj_r2"] - 1) < 1e-9

costs = np.where(X[:, :1] < 0, [1.0, 9.0], [9.0, 1.0])
picks = optscout.OneSidedSVRSelector().fit(X, costs).predict([[-0.8, 0], [0.8, 0]])
assert list(picks) == [0, 1]

saved = from_bytes(Path("workspace/selector.npz").read_bytes())
table = pd.DataFrame(map(dict, pd.read_parquet("workspace/features")["normalized"]))
assert saved.predict(table[list(saved.feature_names)]) == json.loads(Path("picks.json").read_text())

assert callable(optscout.load_selector("scout.npz"))

try:
    optscout.minimize(bowl, box, 0)
except optscout.OptscoutError as error:
    refusal = error
assert isinstance(refusal, optscout.InputError)
assert isinstance(refusal, ValueError)
