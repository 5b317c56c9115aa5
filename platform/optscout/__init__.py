"""Measure which black-box optimizer wins where, and learn to pick it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optscout.auto.loop import Stop
    from optscout.errors import InputError, OptscoutError
    from optscout.features.compute import compute_features
    from optscout.formats.table_pair import load_scenario
    from optscout.selection.evaluate import evaluate, train_selector
    from optscout.selection.selector import Selector
    from optscout.selection.storage import load_selector
    from optscout.selection.svr.estimator import OneSidedSVRSelector
    from optscout.session.figure import plot
    from optscout.session.learn.learn import learn
    from optscout.session.minimize import minimize
    from optscout.session.session import Session
    from optscout.study.results import Results
    from optscout_jobs.api import load, run

__all__ = [
    "InputError",
    "OneSidedSVRSelector",
    "OptscoutError",
    "Results",
    "Selector",
    "Session",
    "Stop",
    "compute_features",
    "evaluate",
    "learn",
    "load",
    "load_scenario",
    "load_selector",
    "minimize",
    "plot",
    "run",
    "train_selector",
]

# Loaded on first use: SciPy, scikit-learn and Numba would add seconds to every command.
_HOMES = {
    "InputError": "optscout.errors",
    "OneSidedSVRSelector": "optscout.selection.svr.estimator",
    "OptscoutError": "optscout.errors",
    "Results": "optscout.study.results",
    "Selector": "optscout.selection.selector",
    "Session": "optscout.session.session",
    "Stop": "optscout.auto.loop",
    "compute_features": "optscout.features.compute",
    "evaluate": "optscout.selection.evaluate",
    "learn": "optscout.session.learn.learn",
    "load": "optscout_jobs.api",
    "load_scenario": "optscout.formats.table_pair",
    "load_selector": "optscout.selection.storage",
    "minimize": "optscout.session.minimize",
    "plot": "optscout.session.figure",
    "run": "optscout_jobs.api",
    "train_selector": "optscout.selection.evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'optscout' has no attribute {name!r}")
    try:
        return getattr(import_module(_HOMES[name]), name)
    except ModuleNotFoundError:
        import_module("optscout.installation").require_full(f"optscout.{name}")
        raise


def __dir__() -> list[str]:
    return __all__
