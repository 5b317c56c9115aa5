"""ela_level: how well discriminant analysis tells the best points from the rest."""

from itertools import combinations

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.features.discriminants import Folds, Unfit, lda, mda, qda
from optscout.features.least_squares import independent
from optscout.features.sample import Context, Describe, Sample
from optscout.features.values import CONSTANT_Y, ONE_POINT, Undefined, Value, ratio, undefined

PERCENTS = (10, 25, 50)
FOLDS = 10
MODELS = ("lda", "qda", "mda")


def analyse(sample: Sample, context: Context) -> Describe:
    n = len(sample.y)
    columns = sample.standardized[0]
    if len(columns):
        columns = columns[np.sort(independent(columns @ columns.T)[0])]
    fold = context.rng.permutation(n) % FOLDS
    values: dict[str, Value] = {}
    levels = np.quantile(sample.y, np.divide(PERCENTS, 100))
    for percent, level in zip(PERCENTS, levels, strict=True):
        below = sample.y < level
        if reason := _obstacle(sample, below, percent):
            errors = undefined(MODELS, reason)
        else:
            errors = error_rates(Folds.split(columns, below, fold), context.rng)
        values |= {f"mmce_{model}_{percent}": errors[model] for model in MODELS}
        for a, b in combinations(MODELS, 2):
            values[f"{a}_{b}_{percent}"] = ratio(errors[a], errors[b], f"{b} makes no error")
    return lambda units: values


def error_rates(folds: Folds, rng: np.random.Generator) -> dict[str, Value]:
    """Each model's misclassification rate, averaged over the held-out folds."""
    if folds.counts.min() == 0:
        return undefined(MODELS, "all points below the level fall into one fold")
    errors: dict[str, Value] = {}
    for name, model in (("lda", lda), ("qda", qda), ("mda", lambda folds: mda(folds, rng))):
        try:
            log_odds: Floats = model(folds)
        except Unfit as error:
            errors[name] = Undefined(str(error))
        else:
            wrong = (log_odds > 0) != folds.below
            errors[name] = float(np.mean(np.bincount(folds.fold, wrong) / np.bincount(folds.fold)))
    return errors


def _obstacle(sample: Sample, below: Bools, percent: int) -> str | None:
    if not sample.y_range:
        return CONSTANT_Y
    if not sample.varying.any():
        return ONE_POINT
    if len(below) < FOLDS:
        return f"{FOLDS}-fold cross-validation needs {FOLDS} points"
    if not below.any():
        return f"no value lies below the {percent}% quantile, because the best values tie"
    return None
