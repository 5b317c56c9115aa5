"""What `learn` found, and how consistent the earlier problems were, in words."""

import math
from collections import Counter

import numpy as np

from optscout.arrays import Floats
from optscout.auto.prior.file import Prior
from optscout.session.learn.sources import Earlier

_OUTLYING = 10.0  # Median absolute deviations.


def report(prior: Prior, problems: list[Earlier]) -> str:
    solutions, n = np.array([problem.x for problem in problems]), len(problems)
    table = np.column_stack([solutions, [problem.value for problem in problems]])
    names = [*(f"x[{i}]" for i in range(prior.dimension)), "value"]
    spent, sizes = sum(p.evaluations for p in problems), [len(b.values) for b in prior.basins]
    solvers = Counter(problem.solver or "an unnamed stage" for problem in problems).most_common()
    lines = [
        f"Learned from {n} problem{'s' * (n > 1)} in {prior.dimension}-D, "
        f"with {spent:,} evaluations.",
        f"{'':8}{'least':>13}{'median':>13}{'greatest':>13}",
        *(
            f"{name:8}" + "".join(f"{q:13.5g}" for q in np.quantile(column, [0, 0.5, 1]))
            for name, column in zip(names, table.T, strict=True)
        ),
        "Basins: one."
        if len(sizes) == 1
        else f"Basins: {len(sizes)}, with {', '.join(map(str, sizes))} problems.",
        f"Curvature: {_curvature(prior, problems)}.",
        f"Solved by: {', '.join(f'{name} ({count})' for name, count in solvers)}. "
        f"A search will open with a {prior.opening}.",
    ]
    if n < 3:
        lines.append("So few problems cannot show how much the next will differ.")
    elif odd := [p.source for p, far in zip(problems, _outlying(table), strict=True) if far]:
        lines.append(f"Unlike the rest, so perhaps unfinished or of another kind: {', '.join(odd)}")
    if skipped := prior.provenance["left_out"]:
        lines.append(f"Left out, since no evaluation worked: {', '.join(skipped)}")
    return "\n".join(lines)


def _curvature(prior: Prior, problems: list[Earlier]) -> str:
    """How many problems showed one, and the median of its greatest ratio to their basin's."""
    known = [problem for problem in problems if problem.curvature is not None]
    if not known:
        return "unknown; it needs a journal that converged to a smooth minimum"
    factors = []
    for basin in prior.basins:
        own = [p.curvature for p in known if p.x.tolist() in basin.solutions]
        for h in own if len(own) > 1 and basin.curvature else ():
            assert h is not None
            both = (h.diagonal() > 0) & (np.diagonal(basin.curvature or []) > 0)
            block = np.ix_(both, both)
            ratios = np.abs(
                np.linalg.eigvals(np.linalg.solve(np.array(basin.curvature)[block], h[block]))
            )
            factors.append(math.exp(np.abs(np.log(ratios)).max(initial=0)))
    agreement = f", typically within a factor of {np.median(factors):.2g}" if factors else ""
    return f"found in {len(known)} of {len(problems)}{agreement}"


def _outlying(table: Floats) -> list[bool]:
    """The few rows that are far from the others in some column. Many would be a second basin."""
    deviations = np.abs(table - np.median(table, axis=0))
    usual = np.quantile(deviations, 0.75, axis=0, method="lower")
    return list((deviations > _OUTLYING * usual + 1e-6 * np.abs(table).max(axis=0)).any(axis=1))
