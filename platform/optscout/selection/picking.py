"""The models that rank algorithms, and how one is trained by name or chosen among several.

A new kind is a `Trainer`, and a line in `settings.MODELS`. Choosing among models and among features
is part of training, so a validation repeats it in every fold and its test rows have no say.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from optscout.arrays import Floats, Ints
from optscout.selection.folds import deal
from optscout.selection.settings import MODELS, Settings

_LOG_WEIGHT, _LEAF = 0.6, 3
_ROUNDING = 1e-9  # A feature must save more than this share of the regret.


class Model(Protocol):
    """A fitted model. One that was tuned may name its choices in a dict, `tuned_`."""

    def predict_costs(self, features: Floats, /) -> Floats:
        """Costs of shape (m, k) for features of shape (m, p). A row's lowest is its pick."""


class Training(NamedTuple):
    """All that a model may learn from.

    Attributes
    ----------
    features : ndarray of shape (n, p)
        Unscaled, and NaN where undefined.
    costs : ndarray of shape (n, k)
    groups : ndarray of shape (n,)
        Tuning must keep the rows of a group in one fold.
    log_costs : bool
        Whether the score is the geometric mean of the costs, or their mean.
    """

    features: Floats
    costs: Floats
    groups: NDArray[Any]
    log_costs: bool = True

    @property
    def losses(self) -> Floats:
        """The costs on the scale on which they are averaged."""
        return np.log(self.costs) if self.log_costs else self.costs

    def rows(self, kept: NDArray[Any]) -> "Training":
        return Training(self.features[kept], self.costs[kept], self.groups[kept], self.log_costs)

    def columns(self, kept: list[int]) -> "Training":
        return self._replace(features=self.features[:, kept])


Trainer: TypeAlias = Callable[[Training, Settings], Model]


def trainer(settings: Settings) -> Trainer:
    """What trains a model with these settings. Raises `InputError` if none can be built."""
    if settings.models or settings.forward_selection:
        for each in settings.singly().values() or [replace(settings, forward_selection=None)]:
            trainer(each)
        return best_model if settings.models else forward_selection
    if settings.model in MODELS:
        return cast(Trainer, pkgutil.resolve_name(MODELS[settings.model]))
    from optscout.selection.models import build_model, train_model

    build_model(settings.model, settings.model_options, settings.seed)
    return partial(train_model, settings.model, settings.model_options)


def pick(model: Model, features: Floats) -> Ints:
    return np.asarray(model.predict_costs(features).argmin(axis=1))


def train_forest(data: Training, settings: Settings, trees: int = 150) -> Model:
    """Extra trees that learn how far each loss lies from its row's mean.

    Where the mean cost counts, timeouts would decide every split, so they learn the logarithm too.
    """
    from optscout.selection.forest import grow

    views = [data.losses]
    if not data.log_costs and data.costs.min() >= 0 and data.costs.any():
        views.append(np.log(data.costs + np.quantile(data.costs[data.costs > 0], 0.05)))
    views = [each - each.mean(axis=1, keepdims=True) for each in views]
    scaled = [each / (each.std() or 1) for each in views]
    losses = views[0] if len(views) == 1 else (scaled[0] + _LOG_WEIGHT * scaled[1])
    least = max(_LEAF, len(losses) // 1000)  # This bounds the size of its file.
    return grow(data.features, np.hstack(scaled), losses, trees, least, settings.seed)


@dataclass(frozen=True, eq=False)
class Chosen:
    """A `model` that sees only some `columns` of the features."""

    model: Model
    columns: list[int]
    tuned_: dict[str, Any]

    def predict_costs(self, features: Floats) -> Floats:
        return self.model.predict_costs(features[:, self.columns])


def best_model(data: Training, settings: Settings) -> Chosen:
    """The one of `settings.models` with the least regret. Of equals, the first listed."""
    models = settings.singly()
    label = min(models, key=lambda label: _regret(data, models[label]))
    best = trainer(models[label])(data, models[label])
    tuned = {"best_model": label, **getattr(best, "tuned_", {})}
    if isinstance(best, Chosen):
        return replace(best, tuned_=tuned)
    return Chosen(best, list(range(data.features.shape[1])), tuned)


def forward_selection(data: Training, settings: Settings) -> Chosen:
    """Add the feature that lowers the regret most, until none does or there are enough."""
    assert settings.forward_selection is not None
    plain = replace(settings, forward_selection=None)
    chosen: list[int] = []
    left, least = list(range(data.features.shape[1])), np.inf
    while left and least > 0 and len(chosen) < settings.forward_selection:
        regrets = [_regret(data.columns([*chosen, column]), plain) for column in left]
        if min(regrets) >= least * (1 - _ROUNDING):
            break
        least = min(regrets)
        chosen.append(left.pop(regrets.index(least)))
    model = trainer(plain)(data.columns(chosen), plain)
    return Chosen(model, chosen, {"features": chosen, **getattr(model, "tuned_", {})})


def _regret(data: Training, settings: Settings) -> float:
    """What held-out picks lose against the oracle. Every contender gets the same folds."""
    train, fold_of = trainer(settings), deal(data.groups, settings.inner_folds, settings.seed)
    picks = np.zeros(len(fold_of), dtype=int)
    for fold in np.unique(fold_of):
        test = fold_of == fold
        picks[test] = pick(train(data.rows(~test), settings), data.features[test])
    losses = data.losses
    return float(np.mean(losses[np.arange(len(picks)), picks] - losses.min(axis=1)))
