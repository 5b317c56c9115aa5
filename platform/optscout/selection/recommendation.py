"""Ranking optimizers for a user's sample, and saying when the ranking deserves doubt."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.features.catalog import BLOCKS, GROUPS, check_groups
from optscout.features.compute import compute_features
from optscout.features.design import DEFAULT_DESIGN
from optscout.problems import generated
from optscout.selection.scaling import rank_scale
from optscout.selection.selector import Selector

SIZES = ("dimension", "points_per_dimension")

_NEIGHBOURS = 3
_USUAL = 0.99  # This share of training samples must lie nearer to another function than a sample.
_MOST_STRANGE = 0.2  # The share of features that may be undefined, or outside all training values.
_SIZE_TOLERANCE = 1.2
_MOST_COMPARED = 500


class Neighbour(NamedTuple):
    """A training function. `distance` is the root mean square difference of the features' ranks."""

    function: str
    distance: float
    description: str


@dataclass(frozen=True)
class Recommendation:
    """`costs` holds each optimizer's predicted cost over the best one's, the best first.

    A classifier predicts no costs, so then it holds the pick alone.
    """

    costs: dict[str, float]
    nearest: list[Neighbour]
    warnings: list[str]


def recommend(X: Floats, y: Floats, selector: Selector) -> Recommendation:
    """Rank the selector's optimizers for points of shape (n, d) and their n values."""
    finite = np.isfinite(y)
    if finite.any() and np.ptp(y[finite]) == 0:
        raise InputError("y is constant, so the sample says nothing about the function")
    (n, d), features = X.shape, _landscape(X, y, selector)
    costs = selector.predict_costs(features).iloc[0].dropna().sort_values(kind="stable")
    row = np.array([features[name] for name in selector.feature_names], dtype=float)

    nearest, unlike = _compare(row, selector)
    design = selector.notes.get("design", DEFAULT_DESIGN)
    warnings = [*_size(n, d, selector), *_design(X, design), *unlike]
    if selector.notes.get("plan"):
        warnings.append(
            "this is one pick from a sample, and the study's verdict is on its whole plan, which "
            "minimize(method=selector) runs"
        )
    if not finite.all():
        warnings.append(f"left out {n - finite.sum():,} of {n:,} rows, whose y is not finite")
    return Recommendation({str(name): cost for name, cost in costs.items()}, nearest, warnings)


def _landscape(X: Floats, y: Floats, selector: Selector) -> dict[str, float]:
    if "groups" not in selector.notes:
        raise InputError(
            "this selector does not rank from a sample, since its study had no [features] table; "
            f"run it with minimize(method=selector). Its plan: {selector}"
        )
    if own := [str(name) for name in selector.notes["groups"] if name not in GROUPS]:
        raise InputError(
            f"this selector needs your own features {', '.join(own)}; compute them in Python, and "
            "call its `predict`"
        )
    groups = check_groups(selector.notes["groups"])
    if probing := [name for name in groups if GROUPS[name].needs_function]:
        raise InputError(
            f"this selector needs {', '.join(probing)}, which a sample alone cannot give; "
            "train one without"
        )
    blocks = selector.notes.get("blocks", BLOCKS)
    found = compute_features(
        X, y, groups=groups, normalize=True, drop_nonfinite=True, blocks=blocks
    )
    return dict(found) | {"dimension": X.shape[1], "points_per_dimension": len(X) / X.shape[1]}


def _size(n: int, d: int, selector: Selector) -> Iterator[str]:
    dimensions = selector.notes.get("dimensions", [d])
    if not min(dimensions) <= d <= max(dimensions):
        known = " to ".join(map(str, sorted({min(dimensions), max(dimensions)})))
        yield f"the sample has {d} dimensions, and the selector was trained in {known}"
    sizes = np.atleast_1d(selector.notes.get("points_per_dimension", n / d)).tolist()
    if not min(sizes) / _SIZE_TOLERANCE <= n / d <= max(sizes) * _SIZE_TOLERANCE:
        known = " to ".join(f"{size * d:,}" for size in sizes)
        yield f"the sample has {n:,} points, and the selector expects {known} in {d} dimensions"


def _design(X: Floats, design: str) -> Iterator[str]:
    """In a Latin hypercube, every coordinate's sorted values lie within two slices of a grid."""
    n, width = len(X), np.ptp(X, axis=0)
    unit = (np.sort(X, axis=0) - X.min(axis=0)) / np.where(width > 0, width, 1)
    departure = np.abs(unit - np.linspace(0, 1, n)[:, None]).max()
    # A uniform coordinate passes the first bound with a chance of 1 − 2·exp(−2 · 2.2²), or 99.99%.
    if departure > 2.2 / np.sqrt(n):
        yield (
            "the points do not cover their box evenly, unlike the designs that the "
            "selector was trained on; an optimizer's history is no substitute for one"
        )
    elif design == DEFAULT_DESIGN and departure > 2 / max(n - 2, 1):
        yield "the sample is not a Latin hypercube, as the selector's training samples were"


def _compare(row: Floats, selector: Selector) -> tuple[list[Neighbour], list[str]]:
    """The nearest training functions, and warnings if even they are far."""
    shape = [name not in SIZES for name in selector.feature_names]
    if not any(shape):
        return [], []
    if (trained := selector.rankers[-1].known) is None:
        return [], []
    known, row = trained[:, shape], row[shape]
    names = selector.notes.get("functions")
    labels = np.array(names or range(len(known)))
    if labels.shape != (len(known),):
        raise InputError("this selector is damaged: it names the wrong number of functions")
    ranks = rank_scale(known, known)
    distances = cdist(rank_scale(row[None], known), ranks)[0] / np.sqrt(len(row))

    some = slice(None, None, -(-len(known) // _MOST_COMPARED))
    usual = cdist(ranks[some], ranks) / np.sqrt(len(row))
    usual[labels[some, None] == labels] = 1
    undefined = np.isnan(row) & ~np.isnan(known).any(axis=0)
    strange = undefined | (row < np.fmin.reduce(known)) | (row > np.fmax.reduce(known))
    warnings = []
    if strange.mean() > _MOST_STRANGE:
        warnings.append(
            f"the sample is unlike the training data: {strange.sum()} of its {len(row)} features "
            "are undefined, or beyond every training sample's"
        )
    elif distances.min() > np.quantile(usual.min(axis=1), _USUAL):
        warnings.append(
            "the sample is unlike the training data: it is farther from every known function "
            f"than {_USUAL:.0%} of training samples are from another"
        )

    nearest: dict[str, float] = {}
    for i in np.argsort(distances, kind="stable") if names else ():
        nearest.setdefault(str(labels[i]), float(distances[i]))
    closest = list(nearest.items())[:_NEIGHBOURS]
    return [Neighbour(name, far, _described(name)) for name, far in closest], warnings


def _described(label: str) -> str:
    suite, _, function = label.partition("/")
    known = suite == "generated" and function.isdecimal()
    return str(generated.traits(int(function))) if known else ""
