"""All that a finished study found, as the report and the tracker receive it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:  # A study with no report need not wait for their libraries.
    from optscout.performance.costs import CostMatrix
    from optscout.performance.held_out import Folds
    from optscout.selection.dataset import Dataset
    from optscout.selection.validation import Validation
    from optscout.study.experiments.tuning.findings import Tuned


@dataclass(frozen=True, eq=False)
class Validated:
    """One selector's validation, on one named set of feature groups.

    Attributes
    ----------
    models : dict
        If the selector takes the best of several models, each one's own validation, by label.
    final : dict
        What the same training chose on all the data, if that gave the study's final selector.
    """

    feature_set: str
    dataset: Dataset
    validation: Validation
    models: dict[str, Validation] = field(default_factory=dict)
    final: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class PlanTest:
    """Real runs of plans on problems that they were trained without.

    Attributes
    ----------
    name : str
        "instance", "function" or a sealed suite.
    costs : DataFrame
        A row per problem: the cost of the "plan" and of each baseline, over the oracle's.
    groups : ndarray
        Each row's unit of evidence.
    observations : DataFrame
        A row per run: its problem, pick and outcome, and its problem's `costs`.
    plans : tuple of str
        Each fold's, in words.
    """

    name: str
    costs: pd.DataFrame
    groups: Any
    single_best: str
    observations: pd.DataFrame
    plans: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class PlanFindings:
    """The tests, and the final plan in `words`. `left_out` counts the problems that none solved."""

    tests: tuple[PlanTest, ...]
    words: str
    schedule: str
    uses_features: bool
    rules: tuple[str, ...]
    left_out: int
    seed: int


@dataclass(frozen=True, eq=False)
class Sweep:
    """An optimizer's sweep. `values` has a row for each setting's label, and options as text."""

    name: str
    values: pd.DataFrame
    best_only: bool = False


@dataclass(frozen=True, eq=False)
class Findings:
    """A study's results.

    Attributes
    ----------
    precision : float
        Runs were stopped this close to the optimum, so finer targets were not pursued.
    runs : DataFrame
        One row per run. Empty when all performance data came from ERT tables.
    ert : DataFrame
        ERTs at `target`, with the bootstrap bounds `low` and `high` (NaN without runs).
    budgets : dict
        Evaluations per dimension allowed to each optimizer that the study ran.
    costs : CostMatrix, or None if no problem was solved
    portfolio : tuple of str
        The optimizers of the requested number whose oracle has the lowest worst case.
    rival_oracle : tuple of str
        Optimizers over which a perfect choice is to be compared with the selector. May be empty.
    validations : tuple of Validated
        Those of single picks. Without a `plan`, the first is the headline: nested, with functions
        held out, whenever the study asks for that.
    features : DataFrame
        One row per sample: suite, function, dimension, instance, sample, then normalised features.
    notes : tuple of str
        Caveats that a reader must see, such as missing runs.
    plan : PlanFindings, optional
    recorded : tuple of str
        The verdict on a kind of selector that is no longer trained, as its study gave it.
    folds : Folds, optional
        Those of the optimizers that have runs, if they have several on some problem.
    cost_budget : float, optional
        Evaluations per dimension at which the measure judges runs.
    sources : dict
        Each optimizer's citation, or where its data came from.
    timing : DataFrame
        algorithm, dimension, and the sums of its runs' `evaluations` and `cpu_seconds`.
    """

    name: str
    study_text: str
    target: float
    precision: float
    measure: str
    runs: pd.DataFrame
    ert: pd.DataFrame
    budgets: dict[str, float]
    costs: CostMatrix | None
    portfolio: tuple[str, ...]
    rival_oracle: tuple[str, ...]
    validations: tuple[Validated, ...]
    features: pd.DataFrame
    notes: tuple[str, ...]
    versions: dict[str, str]
    complete: bool = True
    plan: PlanFindings | None = None
    recorded: tuple[str, ...] = ()
    sweeps: tuple[Sweep, ...] = ()
    folds: Folds | None = None
    cost_budget: float | None = None
    sources: dict[str, str] = field(default_factory=dict)
    timing: pd.DataFrame = field(default_factory=pd.DataFrame)
    tuning: tuple[Tuned, ...] = ()
