"""The figures of the CMA family: `python -m benchmarks.cma_tables WORKSPACE...`.

Takes finished workspaces of the `slides` and `surrogates` studies and their relatives.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.performance.ert import per_success
from optscout.performance.runs import hit_times, natural_key
from optscout.study import history
from optscout.study.measurements import load_runs
from optscout.workspace.workspace import Workspace

# Evaluations of CMA-ES and of ACM-ES in Loshchilov, Schoenauer and Sebag's slides (PPSN 2010).
SLIDES = {
    "schwefel": {10: (2667, 801), 20: (7042, 3531), 40: (22400, 13440)},
    "schwefel-fourth-root": {10: (7220, 1774), 20: (15600, 6138), 40: (41534, 22658)},
    "rosenbrock": {10: (7669, 2059), 20: (21794, 11793), 40: (82043, 49750)},
    "noisy-sphere": {10: (2058, 766), 20: (3777, 1361), 40: (7023, 2409)},
    "ackley": {10: (3641, 892), 20: (6641, 1884), 40: (12084, 3690)},
    "ellipsoid": {10: (6211, 1628), 20: (19060, 8250), 40: (69642, 33602)},
    "rastrigin": {5: (12310, 23293)},
}
RESAMPLES = 2000


def main(locations: list[str]) -> None:
    for location in locations:
        workspace = Workspace(location)
        plan = history.latest(workspace).plan()
        runs, *_ = load_runs(workspace, plan, allow_incomplete=False)
        hits = hit_times(runs, [plan.study.target])[:, 0]
        runs = runs.assign(solved=hits < np.inf, spent=np.minimum(hits, runs["evaluations"]))
        rows = slides_rows if runs["suite"].iloc[0] == "slides" else surrogate_rows
        print(f"\n{location}\n")
        for row in rows(runs):
            print("|", " | ".join(row), "|")


def slides_rows(runs: pd.DataFrame) -> Iterator[list[str]]:
    """SP1: the mean evaluations of the successful runs, over the success rate."""
    yield ["Function", "d", "CMA-ES", "Slides", "ACM-ES", "Slides", "Ours/slides", "Speed-up"]
    for dimension in sorted(set(runs["dimension"])):
        for function, published in SLIDES.items():
            both = runs[(runs["function"] == function) & (runs["dimension"] == dimension)]
            is_plain = both["algorithm"] == "cma-es"
            plain = both[is_plain]
            for label, acm in both[~is_plain].groupby("algorithm"):
                their_plain, their_acm = published[dimension]
                yield [
                    function + (", unscreened" if label == "acm-es-unscreened" else ""),
                    str(dimension),
                    _count(_sp1(plain), plain),
                    f"{their_plain:,}",
                    _count(_sp1(acm), acm),
                    f"{their_acm:,}",
                    f"{_sp1(acm) / their_acm:.2f}",
                    f"{_sp1(plain) / _sp1(acm):.1f} ({their_plain / their_acm:.1f})",
                ]


def surrogate_rows(runs: pd.DataFrame) -> Iterator[list[str]]:
    """ERTs, and saacm-es's over active CMA-ES's with a 95% bootstrap interval."""
    yield ["f", "d", "Active CMA-ES", "saacm-es", "Ratio", "lq-CMA-ES"]
    rng = np.random.default_rng(0)
    for (dimension, function), cell in sorted(
        runs.groupby(["dimension", "function"]), key=lambda pair: natural_key(pair[0])
    ):
        plain, saacm, lq = (
            cell[cell["algorithm"] == name] for name in ("active-cma-es", "saacm-es", "lq-cma-es")
        )
        ratio = "–"
        if plain["solved"].any() and saacm["solved"].any():
            with np.errstate(invalid="ignore"):
                ratios = _resampled_erts(saacm, rng) / _resampled_erts(plain, rng)
            low, high = np.nanquantile(ratios, [0.025, 0.975], method="inverted_cdf")
            ratio = f"{_ert(saacm) / _ert(plain):.2f} ({low:.2f}–{high:.2f})".replace("inf", "∞")
        counts = [_count(_ert(one), one) if len(one) else "" for one in (plain, saacm, lq)]
        yield [function, str(dimension), *counts[:2], ratio, counts[2]]


def _sp1(runs: pd.DataFrame) -> float:
    solved = runs["solved"]
    return float(runs["spent"][solved].mean() / solved.mean()) if solved.any() else np.inf


def _ert(runs: pd.DataFrame) -> float:
    return float(runs["spent"].sum() / runs["solved"].sum()) if runs["solved"].any() else np.inf


def _resampled_erts(runs: pd.DataFrame, rng: np.random.Generator) -> Floats:
    spent, solved = runs.sort_values(["spent", "solved"])[["spent", "solved"]].to_numpy(float).T
    picks = rng.integers(len(runs), size=(RESAMPLES, len(runs)))
    return per_success(spent[picks].sum(axis=1), solved[picks].sum(axis=1))


def _count(evaluations: float, runs: pd.DataFrame) -> str:
    """Followed by the successes, unless all runs succeeded."""
    text = f"{evaluations:,.0f}".replace("inf", "∞")
    return text if runs["solved"].all() else f"{text} [{runs['solved'].sum()}/{len(runs)}]"


if __name__ == "__main__":
    main(sys.argv[1:])
