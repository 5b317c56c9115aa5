"""What a choice among algorithms is worth on runs that had no say in it.

The cheapest of several equal algorithms looks cheaper than they are. So the runs are dealt into
folds, and each fold takes the runs of the algorithm that was chosen on the others. Those runs are
pooled, so that their cost rests on as many runs as any algorithm's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import stats

from optscout.arrays import Bools, Floats, Ints
from optscout.performance.bootstrap import Estimate, estimate
from optscout.performance.costs import PENALTY, CostMatrix, cost_of, run_terms
from optscout.performance.pairs import evidence
from optscout.performance.portfolio import best_portfolio
from optscout.performance.rank_tests import LEVEL, signed_rank_p
from optscout.performance.runs import CELL, PROBLEM, optima

MOST_FOLDS = 5
_MOST_ORDERS = 120  # Of joining, for Shapley values. That is all of them for five members.


@dataclass(frozen=True, eq=False)
class Choice:
    """Like a column of a `CostMatrix`. `functions` is the `evidence` of its problems."""

    relative: Floats
    solved: Bools
    functions: Sequence[str]

    def over(self, other: "Choice") -> Estimate:
        """Its geometric-mean cost as a multiple of the other's, where both have one."""
        both = self.solved & other.solved
        if not both.any():
            return Estimate(np.nan, np.nan, np.nan)
        logs = np.log(self.relative / other.relative)[both]
        return Estimate(*np.exp(estimate(logs, np.array(self.functions)[both])).tolist())

    def beats(self, other: "Choice") -> bool:
        """Whether it is significantly cheaper across functions, failures at their imputed cost."""
        leads = pd.Series(np.log(other.relative / self.relative)).groupby(np.array(self.functions))
        return signed_rank_p(np.asarray(leads.mean().round(9), float)) < LEVEL


class Folds:
    """The runs of k algorithms on the n problems of a `CostMatrix`, in f folds.

    Attributes
    ----------
    training : ndarray of shape (f, n, k)
        Log relative costs without each fold's runs.
    """

    def __init__(
        self, study: CostMatrix, names: Sequence[str], measure: str, sums: Floats, training: Floats
    ) -> None:
        """`sums` and `training` are sums of `run_terms`, of shape (f, n, k, 4)."""
        self.names, self._study, self._measure, self._sums = list(names), study, measure, sums
        self._reference = study.reference.to_numpy()
        self._functions = evidence(study.relative.index)
        # A failure costs what the study imputes, or would impute had an algorithm failed there.
        imputed = study.relative.mask(study.solved).max(axis=1)
        self._failure = imputed.fillna(PENALTY * study.relative.max(axis=1)).to_numpy()
        relative = cost_of(training, measure) / self._reference[:, None]
        self.training = np.log(np.where(np.isfinite(relative), relative, self._failure[:, None]))

    @classmethod
    def of(
        cls,
        runs: pd.DataFrame,
        study: CostMatrix,
        measure: str,
        target: float,
        budget: float | None = None,
    ) -> "Folds | None":
        """Deal instances, or else repetitions. None if no problem has two runs of everyone."""
        runs = runs.assign(optimum=optima(runs))
        problem = study.relative.index.get_indexer(pd.MultiIndex.from_frame(runs[PROBLEM]))
        runs, problem = runs[problem >= 0], problem[problem >= 0]
        cells = runs.groupby(CELL)
        instance, repetition = (cells[c].rank(method="dense") for c in ("instance", "repetition"))
        turn = instance.where(cells["instance"].transform("nunique") > 1, repetition).to_numpy(int)
        algorithm, names = pd.factorize(runs["algorithm"])
        turns = np.zeros((len(study.relative), len(names)), dtype=int)
        np.maximum.at(turns, (problem, algorithm), turn)
        counts = turns.min(axis=1, initial=MOST_FOLDS)
        if runs.empty or counts.max() < 2:
            return None
        sums = np.zeros((counts.max(), *turns.shape, 4))
        fold = (turn - 1) % counts[problem]
        np.add.at(sums, (fold, problem, algorithm), run_terms(runs, measure, target, budget))
        sums /= sums[..., :1].sum(axis=0)  # An algorithm with more runs weighs no more in a pool.
        others = np.stack([np.delete(sums, f, axis=0).sum(axis=0) for f in range(len(sums))])
        return cls(study, list(names), measure, sums, others)

    @classmethod
    def hindsight(cls, study: CostMatrix) -> "Folds":
        """One fold, chosen on itself, as Bischl et al. (2012) do. It needs no runs."""
        costs = study.relative.mul(study.reference, axis=0).to_numpy()
        sums = np.stack([np.ones(costs.shape), costs, study.solved.to_numpy(), costs], axis=-1)
        return cls(study, list(study.relative.columns), "ert", sums[None], sums[None])

    def __len__(self) -> int:
        return len(self._sums)

    def alone(self, name: str) -> Choice:
        relative, solved = self._study.relative[name], self._study.solved[name]
        return Choice(relative.to_numpy(), solved.to_numpy(), self._functions)

    def oracle(self, names: Sequence[str], *, worst: bool = False) -> Choice:
        """The cheapest of these algorithms for each problem, or else the dearest."""
        return self._oracle(np.tile(self._columns(names), (len(self), 1)), -1 if worst else 1)

    def portfolio(self, size: int) -> Choice:
        """The oracle over a `best_portfolio`, which each fold chooses anew."""
        return self._oracle(np.array([best_portfolio(np.exp(t), size) for t in self.training]), 1)

    def best_overall(self, names: Sequence[str]) -> tuple[list[str], Choice]:
        """Each fold's one algorithm for all problems, and what those cost."""
        columns = self._columns(names)
        picks = columns[self.training[:, :, columns].mean(axis=1).argmin(axis=1)]
        return [self.names[pick] for pick in picks], self._pooled(picks[:, None])

    def shapley(self, names: Sequence[str]) -> Floats:
        """Shares of the oracle's saving in mean log cost over the worst choice.

        See Fréchette et al. (2016). They are NaN unless that saving is significant.
        """
        worst, k = self.oracle(names, worst=True), len(names)
        if not self.oracle(names).beats(worst):
            return np.full(k, np.nan)

        @cache
        def cost(members: frozenset[int]) -> float:
            choice = self.oracle([names[j] for j in sorted(members)]) if members else worst
            return float(np.log(choice.relative).mean())

        rng, saved = np.random.default_rng(0), np.zeros(k)
        sampled = (tuple(rng.permutation(k).tolist()) for _ in range(_MOST_ORDERS))
        for order in permutations(range(k)) if math.factorial(k) <= _MOST_ORDERS else sampled:
            saved[list(order)] -= np.diff([cost(frozenset(order[:j])) for j in range(k + 1)])
        return np.asarray(saved / saved.sum())

    def variance_share(self, values: "pd.Series[str]") -> float:
        """How much of the variance in some algorithms' mean log costs their `values` explain.

        This is ω², less what chance alone would explain, which the jackknife over folds tells. It
        is NaN unless an F-test finds an effect.
        """
        logs = self._study.relative[values.index].map(np.log).mean()
        explained = ((logs.groupby(values).transform("mean") - logs.mean()) ** 2).sum()
        left_out = self.training[:, :, self._columns(list(values.index))].mean(axis=1)
        left_out -= left_out.mean(axis=1, keepdims=True)
        (f, k), levels = left_out.shape, values.nunique() - 1
        chance = levels * (f - 1) * left_out.var(axis=0).sum() / (k - 1)
        if not levels or explained <= 1e-18 + chance * stats.f.isf(
            LEVEL, levels, (f - 1) * (k - 1)
        ):
            return np.nan
        return float((explained - chance) / ((logs - logs.mean()) ** 2).sum())

    def _columns(self, names: Sequence[str]) -> Ints:
        return pd.Index(self.names).get_indexer(pd.Index(names))

    def _oracle(self, members: Ints, sign: int) -> Choice:
        logs = np.take_along_axis(self.training, members[:, None, :], axis=2)
        # Where the other folds cannot tell, the other problems do.
        scores = sign * (logs + 1e-12 * logs.mean(axis=1, keepdims=True))
        return self._pooled(np.take_along_axis(members, scores.argmin(axis=2), axis=1))

    def _pooled(self, picks: Ints) -> Choice:
        """`picks` holds an algorithm for each fold and problem, or broadcasts to that."""
        taken = np.take_along_axis(self._sums, picks[:, :, None, None], axis=2).sum(axis=(0, 2))
        relative = cost_of(taken, self._measure) / self._reference
        solved = np.isfinite(relative)
        return Choice(np.where(solved, relative, self._failure), solved, self._functions)
