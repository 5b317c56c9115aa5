"""Selectors beside their baselines on a scenario, scored as ASlib (Bischl et al., 2016) does."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from optscout.arrays import Floats, Ints
from optscout.errors import InputError
from optscout.selection.models import build_model, pick_with
from optscout.selection.scenario import TIMEOUT_PENALTY, Scenario
from optscout.selection.settings import SVR, Settings
from optscout.selection.summary import gap_closed
from optscout.selection.tuning import deal, tuned_selector

FOLDS = 10

# A third of the features per split is the usual choice for regression forests.
BUILT_IN_MODELS = {
    "random-forest": ("sklearn.ensemble:RandomForestRegressor", {"max_features": 1 / 3}),
    "extra-trees": ("sklearn.ensemble:ExtraTreesRegressor", {"max_features": 1 / 3}),
}

# The SVR's time grows faster than n², so it learns from a random sample of larger training folds.
SVR_INSTANCES = 2000

# Training features and costs, then test features, give the algorithm picked for each test row.
_Selector: TypeAlias = Callable[[Floats, Floats, Floats], Ints]


def evaluate(scenario: Scenario, seed: int = 0, *, models: Sequence[str] = ()) -> pd.DataFrame:
    """Cross-validate selectors on the scenario's own folds, or else on ten random ones.

    Every choice is made on the training fold, that of "single-best" included. Selectors pay the
    feature costs, and the two baselines do not.

    Parameters
    ----------
    models : sequence of str
        More selectors, each a scikit-learn regressor or classifier as "package.module:Class".

    Returns
    -------
    DataFrame
        A row per `selector`. `mean_cost` is in the scenario's measure and sign, and `gap_closed`
        runs from 0 for "single-best" to 1 for "virtual-best".
    """
    if not scenario.feature_names:
        raise InputError(f"{scenario.name} has no features to select by")
    selectors: dict[str, _Selector] = {SVR: partial(_pick_by_svr, Settings(seed=seed))}
    for name, (path, options) in (BUILT_IN_MODELS | {path: (path, {}) for path in models}).items():
        selectors[name] = partial(pick_with, build_model(path, options, seed))

    features, costs, charged = scenario.features, scenario.costs, _charged(scenario)
    paid: dict[str, list[float]] = {
        name: [] for name in ("virtual-best", "single-best", *selectors)
    }
    for test in _test_folds(scenario, seed):
        training = np.delete(np.arange(len(costs)), test)
        paid["virtual-best"].extend(costs[test].min(axis=1))
        paid["single-best"].extend(costs[test, costs[training].mean(axis=0).argmin()])
        for name, pick in selectors.items():
            picks = pick(features[training], costs[training], features[test])
            paid[name].extend(charged[test, picks])

    means = np.mean(list(paid.values()), axis=1)
    saved = means[1] - means
    return pd.DataFrame(
        {
            "selector": list(paid),
            "mean_cost": -means if scenario.maximize else means,
            "gap_closed": gap_closed(saved, saved[0]),
        }
    )


def _charged(scenario: Scenario) -> Floats:
    """What each pick costs with its features. A run that they push past the cutoff times out."""
    charged = scenario.costs + scenario.feature_costs[:, None]
    if scenario.cutoff is None:
        return charged
    return np.where(charged > scenario.cutoff, TIMEOUT_PENALTY * scenario.cutoff, charged)


def _test_folds(scenario: Scenario, seed: int) -> list[Ints]:
    n = len(scenario.instances)
    random = [deal(np.arange(n), FOLDS, np.random.default_rng(seed))]
    repetitions = random if scenario.folds is None else scenario.folds
    tests = [np.flatnonzero(row == fold) for row in repetitions for fold in np.unique(row)]
    if not tests or n - max(map(len, tests)) < 2:
        raise InputError(f"{scenario.name}: every fold must leave 2 or more instances to train on")
    return tests


def _pick_by_svr(settings: Settings, features: Floats, costs: Floats, queries: Floats) -> Ints:
    rows = np.random.default_rng(settings.seed).permutation(len(costs))[:SVR_INSTANCES]
    # The score is a mean, so differences of costs matter here, and not their ratios.
    selector = tuned_selector(features[rows], costs[rows], rows, settings, log_costs=False)
    return selector.predict(queries)
