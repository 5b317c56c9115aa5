"""Rank tests between algorithms, across problems and on each, with Holm's correction."""

from collections import defaultdict
from itertools import count

import numpy as np
import pandas as pd
from scipy import special, stats

from optscout.arrays import Bools, Floats, Ints
from optscout.performance.ert import ert_table
from optscout.performance.runs import CELL, PROBLEM, cells, gaps_at, hit_times, optima

LEVEL = 0.05

# Up to this many differences the null distribution is computed exactly, ties included.
_MOST_EXACT = 50


def signed_rank_p(leads: Floats) -> float:
    """Wilcoxon's two-sided p-value, or 1 unless the ranks favour the positive. Zeros are dropped.

    Unlike tests on mean ranks, it does not depend on which other algorithms are present (Benavoli
    et al., 2016). Penalties make ties common. With ties, SciPy either enumerates sign patterns,
    which takes seconds, or uses the normal approximation from 14 differences up.
    """
    leads = leads[leads != 0]
    # Doubling makes mid-ranks whole, so they can index the distribution of their sum.
    ranks = (2 * stats.rankdata(np.abs(leads))).astype(int)
    if np.sign(leads) @ ranks <= 0:
        return 1.0
    if len(leads) > _MOST_EXACT:
        return float(stats.wilcoxon(leads).pvalue)
    chance = np.zeros(ranks.sum() + 1)
    chance[0] = 1.0
    for rank in ranks:
        chance = (chance + np.roll(chance, rank)) / 2
    return min(1.0, 2 * float(chance[: ranks[leads < 0].sum() + 1].sum()))


def stratified_p(group: Ints, is_first: Bools, failed: Bools, score: Floats) -> float:
    """The two-sided p-value of rank sums added over groups, or 1 unless the first's are lower.

    Runs rank by `failed` and then by `score`. This is van Elteren's (1960) test with equal weights,
    in the normal approximation with corrections for ties and for continuity.
    """
    sizes, m = np.bincount(group), np.bincount(group, is_first)
    centred = _ranks(group, failed * 1, score) - (sizes[group] + 1) / 2
    spread = np.bincount(group, centred**2) / np.maximum(sizes * (sizes - 1), 1)
    lead = -centred[is_first].sum() - 0.5
    return float(2 * special.ndtr(-lead / np.sqrt(m * (sizes - m) @ spread))) if lead > 0 else 1.0


def winner_tests(runs: pd.DataFrame, target: float) -> pd.DataFrame:
    """On each solved problem, whether the algorithm with the lowest ERT outruns every rival.

    Each comparison is a two-sided rank-sum test on the runs' hit times, in the normal
    approximation. As in cocopp, both sides are cut at the length of their shortest failed run,
    so that a larger budget is no advantage. Runs without a hit by then tie.

    Returns
    -------
    DataFrame
        algorithm, suite, function, dimension, `p` (the largest against any rival) and `p_holm`
        (corrected over all rows).
    """
    table = ert_table(runs, [target])
    _, cell = cells(runs)
    hits = hit_times(runs, [target])[:, 0]
    hits_of = np.split(hits[np.argsort(cell)], np.cumsum(np.bincount(cell))[:-1])
    horizon = np.full(len(table), np.inf)
    np.minimum.at(horizon, cell, np.where(np.isinf(hits), runs["evaluations"], np.inf))

    best = table.groupby(PROBLEM)["ert"].transform("idxmin").to_numpy(dtype=int)
    rivals = np.flatnonzero((best != table.index) & np.isfinite(table["ert"].to_numpy()[best]))
    # SciPy tests many samples of one size as quickly as a single one.
    by_size = defaultdict(list)
    for rival in rivals:
        by_size[len(hits_of[best[rival]]), len(hits_of[rival])].append(rival)
    p = np.zeros(len(table))
    for batch in by_size.values():
        cut = np.minimum(horizon[batch], horizon[best[batch]])[:, None] + 1
        ours = np.minimum([hits_of[winner] for winner in best[batch]], cut)
        theirs = np.minimum([hits_of[rival] for rival in batch], cut)
        result = stats.mannwhitneyu(ours, theirs, axis=1, method="asymptotic")
        ahead = result.statistic < ours.shape[1] * theirs.shape[1] / 2
        np.maximum.at(p, best[batch], np.where(ahead, result.pvalue, 1.0))

    winners = np.unique(best[rivals])
    return table.loc[winners, CELL].assign(p=p[winners], p_holm=holm(p[winners]))


def fewest_functions(algorithms: int) -> int:
    """With fewer, `signed_rank_p` finds nothing, even if one algorithm wins on all of them."""
    pairs = algorithms * (algorithms - 1) / 2
    return next(n for n in count(1) if pairs * 2 / 2**n < LEVEL)


def enough_runs(problems: int) -> int:
    """The runs at which `winner_tests` finds a winner whose slowest beats its rivals' quickest."""

    def p(n: int) -> float:
        return float(stats.mannwhitneyu(range(n), range(n, 2 * n), method="asymptotic").pvalue)

    return next(n for n in count(2) if problems * p(n) < LEVEL)


def holm(p: Floats, tests: int = 0) -> Floats:
    """Holm's (1979) adjusted p-values, which bound the chance of any false rejection.

    If there are more `tests` than p-values, the others count as 1.
    """
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * (max(tests, len(p)) - np.arange(len(p))))
    return np.minimum(adjusted, 1.0)


def best_against_rest(runs: pd.DataFrame, targets: Floats) -> Floats:
    """Uncorrected p-values of shape (cells, targets), NaN for all but each problem's best.

    The best has the lowest ERT or, if all are infinite, the lowest median final value. Its p is
    the largest of its two-sided rank-sum tests against the others. In each, both sides are cut
    at their shortest failed run, and runs without a hit by then rank last, by their value there.
    It is 1 unless the best is ahead in ranks, and spent less on average. This follows cocopp 2.9's
    `significance_all_best_vs_other`, so that COCO's tables have its stars.
    """
    runs = runs.assign(optimum=optima(runs))
    table, cell = cells(runs)
    hits, lengths = hit_times(runs, targets), runs["evaluations"].to_numpy(dtype=float)[:, None]
    failed = np.isinf(hits)

    def by_cell(values: Floats, how: str) -> Floats:
        return pd.DataFrame(values).groupby(cell).agg(how).to_numpy(dtype=float)

    sizes, spent = np.bincount(cell), by_cell(np.where(failed, lengths, hits), "sum")
    erts = ert_table(runs, targets)["ert"].to_numpy().reshape(len(table), -1)
    horizons = by_cell(np.where(failed, lengths, np.inf), "min")
    final = by_cell(gaps_at(runs, np.full(len(runs), np.inf)), "median")[:, 0]
    problem = table.groupby(PROBLEM).ngroup().to_numpy()
    members = np.split(np.argsort(cell), np.cumsum(sizes)[:-1])

    p = np.full(erts.shape, np.nan)
    for t in range(len(targets)):
        ranked = np.lexsort((np.where(np.isinf(erts[:, t]), final, 0), erts[:, t], problem))
        best = ranked[np.searchsorted(problem[ranked], problem)]
        rivals = np.flatnonzero(best != np.arange(len(table)))
        if not len(rivals):
            break
        winners = best[rivals]
        # Each comparison is a group of rows: the winner's runs, then its rival's.
        rows = np.concatenate([members[c] for c in np.column_stack([winners, rivals]).ravel()])
        pair = np.arange(len(rivals)).repeat(sizes[winners] + sizes[rivals])
        cut = np.minimum(horizons[winners, t], horizons[rivals, t])[pair]
        late = hits[rows, t] > cut
        score = hits[rows, t]
        score[late] = gaps_at(runs.iloc[rows[late]], cut[late])
        ours = np.bincount(pair, _ranks(pair, late * 1, score) * (cell[rows] == winners[pair]))
        m, n = sizes[winners], sizes[rivals]
        z = (ours - m * (m + n + 1) / 2) / np.sqrt(m * n * (m + n + 1) / 12)
        ahead = (z < 0) & (spent[winners, t] / m < spent[rivals, t] / n)
        np.fmax.at(p[:, t], winners, np.where(ahead, 2 * special.ndtr(z), 1.0))
    return p


def _ranks(group: Ints, tier: Ints, score: Floats) -> Floats:
    """Mid-ranks within each group, by tier and then by score."""
    level = np.unique(score, return_inverse=True)[1] + tier * len(score)
    return pd.Series(level).groupby(group).rank().to_numpy()
