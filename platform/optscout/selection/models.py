"""Any scikit-learn regressor or classifier as a selector."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from optscout.arrays import Floats, Ints
from optscout.errors import InputError
from optscout.selection.scaling import rank_scale


def build_model(path: str, options: Mapping[str, Any], seed: int) -> BaseEstimator:
    """The unfitted estimator that "package.module:Class" names, seeded unless `options` do so."""
    try:
        model = pkgutil.resolve_name(path)(**options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"cannot build the model {path!r}: {error}") from error
    if not (isinstance(model, BaseEstimator) and (is_regressor(model) or is_classifier(model))):
        raise InputError(f"the model {path!r} is no scikit-learn regressor or classifier")
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed % 2**32))


def pick_with(model: BaseEstimator, features: Floats, costs: Floats, queries: Floats) -> Ints:
    """Fit a copy of `model` to `features` (n, p) and `costs` (n, k), and pick for `queries` (m, p).

    The model sees ranks without NaN, as the SVR does. A regressor learns how far each cost lies
    from its row's mean, since a row's overall difficulty says nothing about what to pick. A
    classifier learns the cheapest algorithm, and if it takes weights, a row weighs as much as a
    random pick would lose there.
    """
    # Among tied algorithms, the best overall is the safest label.
    order = np.argsort(costs.mean(axis=0), kind="stable")
    labels = order[costs[:, order].argmin(axis=1)]
    if np.all(labels == labels[0]):
        return np.full(len(queries), labels[0])

    model = clone(model)
    points, queries = rank_scale(features, features), rank_scale(queries, features)
    centred = costs - costs.mean(axis=1, keepdims=True)
    centred /= centred.std()
    try:
        if is_classifier(model):
            stakes = np.maximum(-centred.min(axis=1), 0.0)
            weighted = has_fit_parameter(model, "sample_weight")
            weights = {"sample_weight": stakes / stakes.mean()} if weighted else {}
            return np.ravel(model.fit(points, labels, **weights).predict(queries)).astype(np.int64)
        if not get_tags(model).target_tags.multi_output:
            model = MultiOutputRegressor(model)
        return np.asarray(model.fit(points, centred).predict(queries).argmin(axis=1))
    except ValueError as error:  # scikit-learn checks a model's options only now.
        raise InputError(f"{type(model).__name__} cannot be fitted: {error}") from error
