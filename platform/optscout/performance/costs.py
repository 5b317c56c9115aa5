"""One cost per algorithm and problem, and the matrix of relative costs that selection learns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from optscout.arrays import Bools, Floats
from optscout.errors import InputError, unknown
from optscout.performance.bootstrap import group_sums
from optscout.performance.ert import per_success
from optscout.performance.runs import (
    CELL,
    PROBLEM,
    cells,
    gaps_at,
    hit_times,
    in_reading_order,
    in_slices,
    is_relative,
    targets_down_to,
    weights,
)

MEASURES = ("ert", "sp1", "ecdf-area", "fixed-budget")
RUNTIMES = ("ert", "sp1")  # Those under which a run either hits the target or fails.

# The factor of Bischl et al. (2012), section 4.1, and of PAR10.
PENALTY = 10.0
_REFERENCE = "Each cost is divided by the lowest that any optimizer has on that problem."
_IMPUTATIONS = {
    "paper": "A failure gets an imputed cost, as in Bischl et al. (2012): ten times the problem's "
    "largest finite cost among the optimizers that are best on some problem.",
    "spent": "A failure gets an imputed cost: ten times that of the slowest optimizer to solve the "
    "problem or, where known and higher, the most that a failing optimizer spent over all its "
    "runs. All failures on a problem cost the same, so giving up early earns nothing.",
}


@dataclass(frozen=True, eq=False)
class CostMatrix:
    """Relative costs of k algorithms on the n problems that at least one of them solved.

    Attributes
    ----------
    relative : DataFrame of shape (n, k)
        Cost over the problem's lowest, indexed by (suite, function, dimension). All finite.
    solved : DataFrame of shape (n, k)
        False where `relative` is imputed.
    reference : Series of shape (n,)
        The lowest cost on each problem.
    winners : list of str
        The algorithms that are best, or tie for best, on some problem.
    left_out : list of (suite, function, dimension)
        The problems that no algorithm solved.
    method : str
        The reference and, if anything was imputed, the imputation, in words.
    """

    relative: pd.DataFrame
    solved: pd.DataFrame
    reference: "pd.Series[float]"
    winners: list[str]
    left_out: list[tuple[str, str, int]]
    method: str


def cost_table(
    runs: pd.DataFrame, measure: str, target: float, budget_per_dimension: float | None = None
) -> pd.DataFrame:
    """The cost of every algorithm on every problem: positive, and infinite if unsolved.

    Parameters
    ----------
    runs : DataFrame
    measure : {"ert", "sp1", "ecdf-area", "fixed-budget"}
        "sp1" is the mean runtime of successful runs over the success rate. "ecdf-area" is the
        geometric mean runtime over runs and COCO's targets down to `target`, a miss counting as
        the budget: its logarithm is the area above the runtime ECDF. "fixed-budget" is the
        geometric mean of the gap at the budget, floored at `target`.
    target : float
    budget_per_dimension : float, optional
        Judge the runs as if stopped here. "fixed-budget" needs it. Without it, a miss under
        "ecdf-area" counts as the longest run of any algorithm on that problem.

    Returns
    -------
    DataFrame
        algorithm, suite, function, dimension, cost, and `spent`: the evaluations of all runs,
        or NaN under the two measures for which that is no bound on the cost.
    """
    terms, (table, cell) = run_terms(runs, measure, target, budget_per_dimension), cells(runs)
    sums = group_sums(terms, cell)
    table = table.assign(cost=cost_of(sums, measure), spent=np.nan)
    if measure == "ecdf-area":
        # Censoring keeps every cost finite, so only a problem with no hit at all is unsolved.
        progress = table.assign(hit=sums[:, 2] > 0).groupby(PROBLEM)["hit"].transform("any")
        table["cost"] = table["cost"].where(progress, np.inf)
    elif measure in RUNTIMES:
        table["spent"] = group_sums((terms[:, 1] / terms[:, 0]).round(), cell)[:, 0]
    return table


def run_terms(
    runs: pd.DataFrame, measure: str, target: float, budget_per_dimension: float | None = None
) -> Floats:
    """Four numbers for each run, from whose sums over any runs `cost_of` gives their cost.

    They are the run's weight, and that times: its score, whether it succeeded, and its score if it
    did. The score is its evaluations under the `RUNTIMES`, and else its log cost.
    """
    if measure not in MEASURES:
        raise InputError(unknown("cost measure", measure, MEASURES))
    if budget_per_dimension is not None and not budget_per_dimension > 0:
        raise InputError(f"the budget must be positive, not {budget_per_dimension}")
    dimensions = runs["dimension"].to_numpy(dtype=float)
    budgets = np.ceil((dimensions * (budget_per_dimension or np.inf)).round(6))  # As a run's is.
    if measure == "fixed-budget":
        if budget_per_dimension is None or not target > 0:
            raise InputError("the fixed-budget measure needs a budget and a positive target")
        score = np.log(np.maximum(gaps_at(runs, budgets), target))
        succeeded = np.isfinite(score)
    elif measure == "ecdf-area":
        if budget_per_dimension is None:
            budgets = runs.groupby(PROBLEM)["evaluations"].transform("max").to_numpy(dtype=float)
        areas = [_area(own, target, budgets[rows]) for rows, own in in_slices(runs)]
        score, succeeded = map(np.concatenate, zip(*areas, strict=True))
    else:
        hits = hit_times(runs, [target])[:, 0]
        succeeded = np.isfinite(hits) & (hits <= budgets)
        score = np.where(succeeded, hits, np.minimum(runs["evaluations"].to_numpy(float), budgets))
    terms = np.ones(len(runs)), score, succeeded, np.where(succeeded, score, 0.0)
    return weights(runs)[:, None] * np.column_stack(terms)


def cost_of(sums: Floats, measure: str) -> Floats:
    """The costs of sets of runs, from the sums of their `run_terms` along the last axis."""
    weight, score, successes, of_successes = np.moveaxis(sums, -1, 0)
    if measure == "ert":
        return per_success(score, successes)
    if measure == "sp1":
        return per_success(per_success(of_successes * weight, successes), successes)
    # Rounded so that equal runs tie exactly, however many of them each algorithm has.
    return np.exp(per_success(score, weight).round(11))


def cost_matrix(costs: pd.DataFrame, *, imputation: Literal["paper", "spent"]) -> CostMatrix:
    """Divide costs by each problem's best, and put finite costs on failures.

    Parameters
    ----------
    costs : DataFrame
        As from `cost_table`, with one row for every algorithm on every problem. `spent` may be
        absent or NaN. If nothing was solved, the matrix has no rows.
    imputation : {"paper", "spent"}
        `CostMatrix.method` spells each out. Under "spent" a failure always costs more than a
        success; under "paper" an algorithm that is never best may succeed at a higher cost.

    Raises
    ------
    InputError
        If a pair is missing or repeated, or its cost is not positive.
    """
    if imputation not in _IMPUTATIONS:
        raise InputError(unknown("imputation", imputation, _IMPUTATIONS))
    _refuse(costs[costs.duplicated(CELL)], "there is more than one cost for")
    _refuse(costs[costs["cost"] <= 0], "costs must be positive, but are not for")
    problems = pd.MultiIndex.from_frame(in_reading_order(costs[PROBLEM].drop_duplicates()))
    algorithms = costs["algorithm"].unique()

    def wide(column: str) -> pd.DataFrame:
        matrix = costs.pivot(index=PROBLEM, columns="algorithm", values=column)
        return matrix.reindex(index=problems, columns=algorithms).astype(float)

    cost = wide("cost")
    rows, columns = np.nonzero(cost.isna().to_numpy())
    _refuse(
        problems[rows].to_frame(index=False).assign(algorithm=algorithms[columns]),
        "optimizers can be compared only on problems that all of them ran, and there is no "
        "result for",
    )

    solvable = (cost < np.inf).any(axis=1)
    solved = cost.loc[solvable] < np.inf
    finite = cost.loc[solvable].where(solved)
    reference = finite.min(axis=1)
    winners = list(finite.columns[finite.eq(reference, axis=0).any()])
    slowest = (finite[winners] if imputation == "paper" else finite).max(axis=1)
    failure = PENALTY * slowest.to_numpy()
    if imputation == "spent" and "spent" in costs:
        failure = np.fmax(failure, wide("spent").loc[solvable].mask(solved).max(axis=1).to_numpy())
    imputed = np.where(solved, finite, failure[:, None])
    has_failures = not solved.to_numpy().all()
    return CostMatrix(
        relative=pd.DataFrame(imputed, finite.index, finite.columns).div(reference, axis=0),
        solved=solved,
        reference=reference,
        winners=winners,
        left_out=list(problems[~solvable.to_numpy()]),
        method=f"{_REFERENCE} {_IMPUTATIONS[imputation]}" if has_failures else _REFERENCE,
    )


def summarise_costs(costs: CostMatrix) -> pd.DataFrame:
    """Each algorithm's relative costs over the problems, as in the paper's Tables 2 and 3.

    Returns
    -------
    DataFrame
        Indexed by algorithm: solved, best_on (both counts), median_solved, and then with
        failures imputed: median, geometric_mean, mean, maximum.
    """
    relative = costs.relative
    return pd.DataFrame(
        {
            "solved": costs.solved.sum(),
            "best_on": (relative == 1).sum(),
            "median_solved": relative.where(costs.solved).median(),
            "median": relative.median(),
            "geometric_mean": np.exp(np.log(relative.to_numpy()).mean(axis=0)),
            "mean": relative.mean(),
            "maximum": relative.max(),
        }
    )


def _area(runs: pd.DataFrame, target: float, budgets: Floats) -> tuple[Floats, Bools]:
    """Each run's mean log runtime over the targets, and whether it hit any."""
    targets = targets_down_to(target)
    hits = hit_times(runs, targets)
    # The start itself meets a relative target of 1 or more.
    counted = (targets < 1) | (targets == targets[-1]) | ~is_relative(runs)[:, None]
    score = np.log(np.minimum(hits, np.maximum(budgets, 1)[:, None])).mean(1, where=counted)
    return score, (counted & (hits <= budgets[:, None])).any(axis=1)


def _refuse(pairs: pd.DataFrame, complaint: str, most: int = 5) -> None:
    if pairs.empty:
        return
    names = [
        f"{algorithm!r} on {suite} function {function} in {dimension}-D"
        for algorithm, suite, function, dimension in pairs[CELL].head(most).to_numpy()
    ]
    more = f", and {len(pairs) - most} more" if len(pairs) > most else ""
    raise InputError(f"{complaint} {', '.join(names)}{more}")
