"""Any scikit-learn regressor or classifier as a selector's model."""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.selection.picking import Training
from optscout.selection.scaling import rank_scale
from optscout.selection.settings import Settings


@dataclass(frozen=True, eq=False)
class ScikitModel:
    """A fitted model, and the training features `X_fit_` among which it ranks new ones.

    `readout` has a column for each algorithm. A regressor's outputs, times it, are losses up to a
    constant. A classifier's label names a row, with 0 for its pick and 1 for the others.
    """

    model: BaseEstimator
    X_fit_: Floats
    readout: Floats

    def predict_costs(self, features: Floats) -> Floats:
        try:
            predicted = self.model.predict(rank_scale(features, self.X_fit_))
        except ValueError as error:
            raise InputError(f"{type(self.model).__name__} cannot predict: {error}") from error
        if is_classifier(self.model):
            return np.asarray(self.readout[np.ravel(predicted).astype(int)])
        return np.asarray(predicted @ self.readout)

    def predict_ratios(self, features: Floats) -> Floats:
        """Costs over the pick's, if it learnt log costs. A classifier knows only the pick's."""
        losses = self.predict_costs(features)
        if is_classifier(self.model):
            return np.where(losses == 0, 1.0, np.nan)
        return np.asarray(np.exp(losses - losses.min(axis=1, keepdims=True)))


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


def train_model(
    path: str, options: Mapping[str, Any], data: Training, settings: Settings
) -> ScikitModel:
    """Fit the model that `path` names.

    The model sees ranks without NaN, as the SVR does. A regressor learns how far each cost lies
    from its row's mean, since a row's overall difficulty says nothing about what to pick. A
    classifier learns the cheapest algorithm, and if it takes weights, a row weighs as much as a
    random pick would lose there.
    """
    model, costs = build_model(path, options, settings.seed), data.losses
    points, k = rank_scale(data.features, data.features), costs.shape[1]
    # Among tied algorithms, the best overall is the safest label.
    order = np.argsort(costs.mean(axis=0), kind="stable")
    labels = order[costs[:, order].argmin(axis=1)]
    if np.all(labels == labels[0]):
        return ScikitModel(DummyClassifier().fit(points, labels), data.features, 1 - np.eye(k))

    centred = costs - costs.mean(axis=1, keepdims=True)
    centred /= (unit := centred.std())
    with fitting(model):
        if is_classifier(model):
            stakes = np.maximum(-centred.min(axis=1), 0.0)
            weighted = has_fit_parameter(model, "sample_weight")
            weights = {"sample_weight": stakes / stakes.mean()} if weighted else {}
            model.fit(points, labels, **weights)
            return ScikitModel(model, data.features, 1 - np.eye(k))
        jointly = get_tags(model).target_tags.multi_output
        model = (model if jointly else MultiOutputRegressor(model)).fit(points, centred)
        return ScikitModel(model, data.features, unit * np.eye(k))


def pairwise(data: Training, settings: Settings) -> ScikitModel:
    """A regressor for each pair's difference in cost, as in Kerschke and Trautmann (2019).

    The least sum of differences is the pick.
    The option `regressor` names its class, and the other options are that class's arguments.
    """
    path, defaults = _REGRESSION_FOREST
    options = dict(settings.model_options)
    if "regressor" in options:
        path, defaults = str(options.pop("regressor")), {}
    model = build_model(path, defaults | options, settings.seed)
    if not is_regressor(model):
        raise InputError(f"pairwise regression needs a regressor, and {path!r} is a classifier")

    k = data.costs.shape[1]
    # A lone algorithm is paired with itself.
    first, second = np.array(list(combinations(range(k), 2)) or [(0, 0)]).T
    contrasts = np.eye(k)[first] - np.eye(k)[second]
    differences = data.losses @ contrasts.T
    unit = float(np.sqrt(np.mean(differences**2))) or 1.0
    points = rank_scale(data.features, data.features)
    with fitting(model):
        fitted = MultiOutputRegressor(model).fit(points, differences / unit)
    return ScikitModel(fitted, data.features, contrasts * unit / k)


@contextmanager
def fitting(model: BaseEstimator) -> Iterator[None]:
    """scikit-learn checks a model's options only when it is fitted."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{type(model).__name__} cannot be fitted: {error}") from error


# A third of the features per split is the usual choice for regression forests.
_REGRESSION_FOREST = "sklearn.ensemble:RandomForestRegressor", {"max_features": 1 / 3}
random_forest = partial(train_model, *_REGRESSION_FOREST)
extra_trees = partial(train_model, "sklearn.ensemble:ExtraTreesRegressor", _REGRESSION_FOREST[1])
classification = partial(train_model, "sklearn.ensemble:RandomForestClassifier", {})
