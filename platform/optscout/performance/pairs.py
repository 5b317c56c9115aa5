"""Two algorithms at a time, at their common budget, so that no third has a say.

Relative costs cannot do this: a failure's imputed cost depends on who else is in the study. Here a
failure counts towards the order of two algorithms, and never towards their ratio.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from optscout.arrays import Bools, Floats
from optscout.performance.costs import PENALTY, RUNTIMES, cost_of, run_terms
from optscout.performance.rank_tests import fewest_functions, holm, signed_rank_p, stratified_p
from optscout.performance.runs import PROBLEM, gaps_at, hit_times, in_reading_order
from optscout.problems.suites import SUITES, kin

EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Pair:
    """Two algorithms on n problems.

    Attributes
    ----------
    budget : float
        The evaluations per dimension at which both are cut. It may be infinite.
    costs : ndarray of shape (2, n)
        Infinite for a failure, and NaN unless both ran the problem.
    solved : ndarray of shape (2, n)
    leads : ndarray of shape (n,)
        The logarithm of the second's cost over the first's, with a penalty for a failure.
    """

    budget: float
    costs: Floats
    solved: Bools
    leads: Floats

    def on(self, problems: Bools | slice) -> "Pair":
        return Pair(
            self.budget, self.costs[:, problems], self.solved[:, problems], self.leads[problems]
        )

    @property
    def lead(self) -> float:
        """Positive if the first is ahead, and 0 for an exact tie."""
        return round(float(self.leads.sum()), 9)

    @property
    def shared(self) -> Bools:
        return np.asarray(~np.isnan(self.costs[0]))

    @property
    def measured(self) -> Bools:
        """Where both have a cost."""
        return np.asarray(np.isfinite(self.costs).all(axis=0))

    @property
    def ratio(self) -> float:
        """The geometric mean of the second's cost over the first's where `measured`, or NaN."""
        return float(np.exp(self.leads[self.measured].mean())) if self.measured.any() else np.nan


class _Side(NamedTuple):
    """An algorithm's runs, their `run_terms`, and whether each hit the target."""

    runs: pd.DataFrame
    terms: Floats
    hit: Bools


class Pairs:
    """Any pair of a study's algorithms, and their order.

    Parameters
    ----------
    runs, ert : DataFrame
        `ert` lists every algorithm and problem, and serves those that have no runs.
    budgets : mapping
        Evaluations per dimension of the algorithms that the study ran. An imported one's is its
        longest run, if any of its runs failed.
    limit : float, optional
        The budget of the measure.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        ert: pd.DataFrame,
        measure: str,
        target: float,
        budgets: Mapping[str, float],
        limit: float | None = None,
    ) -> None:
        self.names: list[str] = list(ert["algorithm"].unique())
        self.problems = pd.MultiIndex.from_frame(in_reading_order(ert[PROBLEM].drop_duplicates()))
        self._measure, self._target, self._limit = measure, target, limit or np.inf
        self._own = set(budgets)
        self._dimensions = self.problems.get_level_values("dimension").to_numpy(dtype=float)
        runs = runs.assign(place=runs.groupby([*PROBLEM, "instance"]).ngroup())
        self._runs, self._erts = self._by_name(runs), self._by_name(ert)
        lengths = runs["evaluations"] / runs["dimension"]
        self._longest = lengths.groupby(runs["algorithm"]).max().to_dict()
        self.budgets = dict.fromkeys(self.names, np.inf) | dict(budgets)
        for name in self._runs.keys() - self._own:
            if (self._erts[name]["successes"] < self._erts[name]["runs"]).any():
                self.budgets[name] = float(np.ceil(self._longest[name]))
        self._sides: dict[tuple[str, float], _Side] = {}
        self._pairs: dict[tuple[str, str], Pair] = {}

    def of(self, first: str, second: str) -> Pair:
        if first != second and (known := self._pairs.get((second, first))):
            costs, solved = known.costs[::-1], known.solved[::-1]
            return replace(known, costs=costs, solved=solved, leads=-known.leads)
        if (first, second) not in self._pairs:
            self._pairs[first, second] = self._compare(first, second)
        return self._pairs[first, second]

    def entered(self, names: Sequence[str], problems: Bools) -> list[str]:
        """Those that ran any of these problems."""
        return [name for name in names if problems[self._erts[name]["problem"].to_numpy()].any()]

    def best(self, names: Sequence[str], problems: Bools | slice = EVERY) -> str:
        """The one that is ahead of all others, if any is. Otherwise the last to win in turn."""
        best, *others = sorted(names, key=lambda name: -len(self._erts[name]))
        for name in others:
            best = name if self.of(best, name).on(problems).lead < 0 else best
        return best

    def order(self, names: Sequence[str], problems: Bools | slice = EVERY) -> list[str]:
        """From the one that is behind the fewest others. It compares all pairs."""

        def behind(name: str) -> tuple[int, int]:
            leads = [self.of(name, other).on(problems).lead for other in names if other != name]
            return -sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)

        return sorted(names, key=behind)

    @cached_property
    def functions(self) -> list[str]:
        """For each problem, what counts once as evidence. See `evidence`."""
        return evidence(self.problems)

    @cached_property
    def by_runs(self) -> bool:
        """Whether there are too few functions for a test across them, and runs are tested."""
        few = len(set(self.functions)) < fewest_functions(len(self.names))
        return few and len(self._runs) == len(self.names)

    def tests(self, names: Sequence[str], leaders: Sequence[str]) -> dict[frozenset[str], float]:
        """Holm-corrected p-values of every pair of `names`, and of `leaders` against everyone.

        A winner is picked after a look at all pairs, so those that are left out count as p = 1.
        """
        pairs = [*combinations(names, 2), *((a, b) for a in leaders for b in self.names if a != b)]
        distinct = {frozenset(pair): pair for pair in pairs}
        p = np.array([self._p(*pair) for pair in distinct.values()])
        everyone = len(self.names) * (len(self.names) - 1) // 2
        return dict(zip(distinct, holm(p, everyone).tolist(), strict=True))

    def ranked_runs(self, first: str, second: str) -> pd.DataFrame:
        """Both algorithms' runs, in the columns that `stratified_p` takes."""
        sides = self._both(first, second)
        runs, terms = pd.concat(each.runs for each in sides), np.vstack([s.terms for s in sides])
        score, failed = terms[:, 1] / terms[:, 0], terms[:, 2] == 0
        if self._measure in RUNTIMES:  # As in COCO, failed runs rank last, by how near they got.
            gaps = gaps_at(runs, self._cut(first, second) * runs["dimension"].to_numpy(dtype=float))
            score = np.where(failed, gaps, score)
        columns = {
            "is_first": runs["algorithm"] == first,
            "failed": failed,
            "score": score.round(9),
        }
        return runs[["problem"]].assign(**columns)

    def _p(self, first: str, second: str) -> float:
        """It is 1 unless the ranks favour the one that is ahead."""
        pair = self.of(first, second)
        if pair.lead <= 0:
            return self._p(second, first) if pair.lead else 1.0
        if not self.by_runs:
            by_function = pd.Series(pair.leads)[pair.shared].groupby(self.functions.__getitem__)
            return signed_rank_p(np.asarray(by_function.mean(), float))
        runs = self.ranked_runs(first, second)
        runs = runs[np.asarray(np.isfinite(pair.costs).any(axis=0))[runs["problem"].to_numpy()]]
        return stratified_p(*(runs[column].to_numpy() for column in runs))

    def _compare(self, first: str, second: str) -> Pair:
        budget, n = min(self.budgets[first], self.budgets[second], self._limit), len(self.problems)
        costs, solved, most = np.full((2, n), np.nan), np.full((2, n), False), np.zeros(n)
        sides = iter(self._both(first, second))
        for row, name in enumerate((first, second)):
            if name not in self._runs:
                table = self._erts[name]
                costs[row, table["problem"]] = table["ert"]
                solved[row] = costs[row] < np.inf
                continue
            runs, terms, hit = next(sides)
            problem = runs["problem"].to_numpy()
            sums = np.array([np.bincount(problem, column, n) for column in terms.T], float).T
            ran = sums[:, 0] > 0
            costs[row, ran] = np.where(sums[ran, 2] > 0, cost_of(sums[ran], self._measure), np.inf)
            solved[row] = np.bincount(problem, hit, n) > 0
            if budget < np.inf and self._measure != "fixed-budget":
                most = np.maximum(most, sums[:, 0] * budget * self._dimensions)
        # A table's ERT cannot be cut. Beyond all that the other could spend, it is no win.
        for row, name in enumerate((first, second)):
            if name not in self._runs:
                beyond = np.isinf(costs[1 - row]) & (costs[row] > most) & (most > 0)
                costs[row, beyond], solved[row, beyond] = np.inf, False
        costs[:, np.isnan(costs).any(axis=0)] = np.nan
        dearest = (costs / self._dimensions).max(initial=0, where=np.isfinite(costs))
        failure = PENALTY * np.where(most > 0, most, dearest * self._dimensions)
        logs = np.log(np.where(np.isinf(costs), failure if dearest else 1, costs))
        # Rounding lets equal ratios tie.
        leads = np.nan_to_num(logs[1] - logs[0]).round(12)
        return Pair(budget, costs, solved & ~np.isnan(costs), leads)

    def _cut(self, *names: str) -> float:
        """The smaller budget, or its longest run: calls of constraints count on top of a budget."""
        least = min(self.budgets[name] for name in names)
        used = [self._longest.get(name, 0) for name in names if self.budgets[name] == least]
        return min(max(least, *used), self._limit)

    def _both(self, first: str, second: str) -> list[_Side]:
        """Of those that have runs. The study's own are held to the instances that both ran."""
        budget = self._cut(first, second)
        names = [name for name in (first, second) if name in self._runs]
        if any(self._runs[name]["optimum"].isna().any() for name in names):
            both = _with_optima(pd.concat(self._runs[n] for n in dict.fromkeys(names)), budget)
            sides = [self._side(both[both["algorithm"] == name], budget) for name in names]
        else:
            for name in names:
                if (name, budget) not in self._sides:
                    self._sides[name, budget] = self._side(self._runs[name], budget)
            sides = [self._sides[name, budget] for name in names]
        if not self._own >= {first, second} or len(sides) < 2:
            return sides
        common = np.intersect1d(sides[0].runs["place"], sides[1].runs["place"])
        masks = [np.isin(side.runs["place"], common) for side in sides]
        return [
            side if kept.all() else _Side(side.runs[kept], side.terms[kept], side.hit[kept])
            for side, kept in zip(sides, masks, strict=True)
        ]

    def _side(self, runs: pd.DataFrame, budget: float) -> _Side:
        terms = run_terms(runs, self._measure, self._target, budget if budget < np.inf else None)
        if self._measure in RUNTIMES:
            return _Side(runs, terms, terms[:, 2] > 0)
        hits = hit_times(runs, [self._target])[:, 0]
        allowed = np.ceil(budget * runs["dimension"].to_numpy(dtype=float))
        return _Side(runs, terms, np.isfinite(hits) & (hits <= allowed))

    def _by_name(self, frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
        problem = self.problems.get_indexer(pd.MultiIndex.from_frame(frame[PROBLEM]))
        return {str(name): own for name, own in frame.assign(problem=problem).groupby("algorithm")}


def evidence(problems: pd.Index) -> list[str]:
    """Each problem's function, whatever its dimension, or its family among the real problems."""
    return [
        kin(suite, function)[0]
        if suite in SUITES and SUITES[suite].families
        else f"{suite}/{function}"
        for suite, function, _ in problems
    ]


def _with_optima(runs: pd.DataFrame, budget: float) -> pd.DataFrame:
    """For each unknown optimum, the best value that these runs saw within the budget."""
    raw = runs.assign(optimum=0.0, start_value=np.nan)
    best = gaps_at(raw, np.ceil(budget * runs["dimension"].to_numpy(dtype=float)))
    least = pd.Series(best).groupby(runs["place"].to_numpy()).transform("min").to_numpy()
    known = runs["optimum"].to_numpy(dtype=float)
    return runs.assign(optimum=np.where(np.isnan(known), np.nan_to_num(least, posinf=0.0), known))
