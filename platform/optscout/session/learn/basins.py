"""Groups the earlier solutions into basins, each of which one quadratic describes."""

import numpy as np

from optscout.arrays import Floats
from optscout.auto.prior.file import Basin
from optscout.session.learn.curvature import typical
from optscout.session.learn.sources import Earlier


def basins(problems: list[Earlier]) -> list[Basin]:
    """The fullest first. Each gathers all that lie within one problem's `reach`.

    Problems that no curvature reaches form one basin.
    """
    solutions = np.array([problem.x for problem in problems])
    covers = np.zeros((len(problems), len(problems)), dtype=bool)
    for row, problem in zip(covers, problems, strict=True):
        if problem.curvature is not None:
            row[:] = _rises(solutions - problem.x, problem.curvature) <= problem.reach
    left, groups = np.ones(len(problems), dtype=bool), []
    while (counts := (covers & left).sum(axis=1) * left).any():
        groups.append(covers[counts.argmax()] & left)
        left &= ~groups[-1]
    groups = sorted([*groups, left], key=lambda group: -group.sum())
    return [_basin([problems[i] for i in np.flatnonzero(group)]) for group in groups if group.any()]


def _basin(members: list[Earlier]) -> Basin:
    solutions = np.array([member.x for member in members])
    hessians = [member.curvature for member in members if member.curvature is not None]
    h, centre = typical(hessians) if hessians else None, np.median(solutions, axis=0)
    if h is not None:
        # Each coordinate's median may lie beside a narrow valley, so take those of its axes.
        known = h.diagonal() > 0
        root = np.linalg.cholesky(h[np.ix_(known, known)])
        middle = np.median((solutions - centre)[:, known] @ root, axis=0)
        centre[known] += np.linalg.solve(root.T, middle)
    return Basin(
        centre=centre.tolist(),
        solutions=solutions.tolist(),
        values=[member.value for member in members],
        curvature=None if h is None else h.tolist(),
    )


def _rises(offsets: Floats, h: Floats) -> Floats:
    return np.asarray(np.einsum("ij,jk,ik->i", offsets, h, offsets) / 2)
