"""Doing one unit of work. Nothing here knows of Ray."""

import copy
import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from optscout.policy.catalog import build
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem
from optscout.problems.suites import SUITES
from optscout.study import own_code
from optscout.study.units import FINAL, FeatureUnit, FitUnit, ProblemId, RunUnit, Unit, digest

Row = dict[str, Any]


def execute(unit: Unit) -> Row:
    """The unit's result, as a row of its kind's table."""
    start = time.process_time()
    if isinstance(unit, RunUnit):
        row = _run(unit)
    elif isinstance(unit, FeatureUnit):
        row = _features(unit)
    else:
        row = _fit(unit)
    return row | {"key": unit.key, "cpu_seconds": time.process_time() - start}


def _run(unit: RunUnit) -> Row:
    entry = unit.optimizer
    # The budget stays out of the stream, so that a longer run extends a shorter one.
    noise, rng = _streams(unit.seed, unit.problem, entry.name, unit.repetition)
    problem = _problem(unit.problem, noise)
    optimizer: Callable[..., object]
    if unit.code:
        # A callable object must not carry state from one run into the next.
        optimizer, options = copy.deepcopy((own_code.load(unit.code), entry.options))
    else:
        optimizer, options = build(entry.name, entry.options), {}
    run = Objective(problem, unit.budget, unit.precision).record(
        lambda objective: optimizer(objective, rng, **options)
    )
    return _columns(unit.problem) | {
        "algorithm": entry.shown,
        "optimizer": entry.name,
        "options": json.dumps(entry.options, sort_keys=True),
        "revision": unit.revision,
        "repetition": unit.repetition,
        "budget": unit.budget,
        "evaluations": run.evaluations,
        "stop_reason": run.stop_reason,
        "optimum": problem.optimum,
        "best_x": run.best_x,
        "trace_evaluations": run.trace_evaluations,
        "trace_values": run.trace_values,
    }


def _features(unit: FeatureUnit) -> Row:
    from optscout.features.survey import survey

    noise, rng = _streams(unit.seed, unit.problem, "features", unit.sample)
    found = survey(_problem(unit.problem, noise), unit.points, unit.groups, rng)
    return _columns(unit.problem) | {
        "sample": unit.sample,
        "points": unit.points,
        "dropped": found.raw.dropped,
        "evaluations": dict(found.raw.evaluations),
        "raw": dict(found.raw),
        "normalized": dict(found.normalized),
        "reasons": dict(found.raw.reasons),
    }


def _fit(unit: FitUnit) -> Row:
    from optscout.selection.storage import to_bytes
    from optscout.selection.validation import fit_final, fit_fold

    dataset, settings = unit.dataset, unit.settings
    model, result = None, {}
    if unit.fold == FINAL:
        selector = fit_final(dataset, settings)
        algorithms = selector.algorithms_.tolist()
        model = to_bytes(selector, algorithms, dataset.feature_names, unit.notes or {})
        result = {"parameters": selector.get_params(), "metrics": {}}
    else:
        result = fit_fold(dataset, settings, unit.fold)
    return {
        "feature_set": unit.feature_set,
        "holdout": settings.holdout,
        "protocol": settings.protocol,
        "fold": unit.fold,
        "result": json.dumps(result),
        "model": model,
    }


def _streams(seed: int, *names: object) -> list[np.random.Generator]:
    """Independent streams for a problem's noise and for whatever works on that problem."""
    entropy = int(digest(" ".join(map(str, (seed, *names)))), 16)
    return np.random.default_rng(entropy).spawn(2)


def _problem(name: ProblemId, noise: np.random.Generator) -> Problem:
    if name.own is None or name.code is None:
        return SUITES[name.suite].build(name.function, name.dimension, name.instance, noise)
    function = own_code.load(name.code)
    lower, upper = np.broadcast_to(name.own.bounds, (name.dimension, 2)).T.copy()
    box = Box(lower, upper, hard=name.own.hard_bounds)
    return Problem(lambda x: float(np.asarray(function(x.copy())).item()), box, name.own.optimum)


def _columns(problem: ProblemId) -> Row:
    return {name: getattr(problem, name) for name in ("suite", "function", "dimension", "instance")}
