"""From earlier problems to a policy: their basins, curvatures and most telling evaluations."""

from dataclasses import replace
from typing import Any

import numpy as np

from optscout.arrays import Bools, Floats, Ints
from optscout.auto.prior.file import Earlier, Prior, is_curvature, logged
from optscout.auto.prior.forecast import exponential, logarithms_of
from optscout.optimizers.local.axes import HUGE, first_steps
from optscout.optimizers.local.trust_region.model import interpolate, regress
from optscout.optimizers.local.trust_region.run import MOST_FOR_A_TRUST_REGION
from optscout.problems.problem import Box
from optscout.session.learn.sources import Solved

# All tuned on the development families.
_GAP, _FAR_APART, _MOST_BASINS = 3.0, 8.0, 8  # Relative to the gaps within basins, and in steps.
_CURVED, _NEAR, _SEARCHED = 16, 130, 600  # The latest problems, their nearest and lowest points.
_ROUNDS, _LENGTHS, _ROUGH = 4, {3.0, 30.0, 300.0, 3000.0}, 0.3  # The last is a quadratic's misfit.
_ZERO = 1e-4  # As a share of the span that was searched.
_POINTS, _REACH, _APART = 240, 4.0, 0.003  # Of a simulator. The lengths are in spreads.


def digest(problems: list[Solved], provenance: dict[str, Any]) -> Prior:
    """The problems come oldest first, and share the space of the last one, but for its bounds."""
    space, shape = problems[-1].space, problems[-1].shape
    log = space.log & np.all([(each.points > 0).all(axis=0) for each in problems], axis=0)
    solutions = logged([each.points[0] for each in problems], log)
    lower, upper = logged([space.lower, space.upper], log)
    box = Box(lower, np.where(space.free, upper, lower + np.abs(lower) + 1))
    # A coordinate that is all but zero, beside the span that was searched, tells of no scale.
    span = np.max([np.ptp(logged(each.points, log), axis=0) for each in problems], axis=0)
    latest = np.where(np.abs(solutions[-1]) < _ZERO * span, 0.0, solutions[-1])
    step = np.where(log, np.minimum(0.03 * box.width, 0.3), first_steps(latest, box))
    step = np.where(space.discrete, np.maximum(step, np.where(log, 0.1, space.whole)), step)
    smooth, curvatures = space.free & ~space.discrete, dict[int, Floats | None]()
    basins = _basins(solutions[:, space.categorical], (solutions / step)[:, smooth])
    for basin in range(basins.max() + 1) if 0 < smooth.sum() <= MOST_FOR_A_TRUST_REGION else ():
        days = np.flatnonzero(basins == basin)
        scale = np.hypot(solutions[days].std(axis=0), step / 3)
        curved = [i for i in days.tolist() if not problems[i].binds][-_CURVED:]
        some = [problems[i] for i in curved]
        curvatures |= zip(
            curved, _curvatures(some, log, smooth, space.discrete, scale), strict=True
        )
        parts = _wells(some, log, smooth, solutions[days], scale)
        basins[days] = np.where(parts > 1, basins.max() + parts - 1, basin)
    found = {}
    for basin in set(basins.tolist()):
        days, left = np.flatnonzero(basins == basin), _POINTS
        scale = np.hypot(solutions[days].std(axis=0), step * (1 / 3 + 1 / len(days)))
        for i in days[::-1].tolist():
            each, h, rows = problems[i], curvatures.get(i), list[int]()
            z = logged(each.points, log) / scale
            if each.shape == shape and any(shape) and left > 1:
                rows = _telling(each, z, min(max(_POINTS // len(days), 2 * len(step) + 6), left))
            distances, left = np.abs(z - z[0]).max(axis=1), left - len(rows)
            rises = each.values[(distances > 0.3) & (distances < 3)] - each.values[0]
            found[i] = Earlier(
                basin=basin,
                x=each.points[0].tolist(),
                value=each.values[0],
                context=each.context,
                noise=each.noise,
                rise=np.median(np.abs(rises)) if len(rises) else 0.0,
                curvature=None if h is None else h.tolist(),
                points=each.points[rows].tolist(),
                outputs=each.outputs[rows].tolist(),
            )
    return Prior(
        provenance=provenance,
        names=list(space.names),
        choices={space.names[i]: list(choices) for i, choices in space.choices.items()},
        log=log.tolist(),
        step=step.tolist(),
        residuals=shape[0],
        limited=dict(shape[1]),
        problems=[found[i] for i in range(len(problems))],
    )


def _basins(categories: Floats, solutions: Floats) -> Ints:
    """Single linkage, cut where the gaps are clearly wider than those within the groups."""
    from scipy.cluster.hierarchy import fcluster, linkage

    groups = np.unique(categories, axis=0, return_inverse=True)[1].ravel()
    parts = np.zeros(len(groups), dtype=int)
    for rows in (groups == group for group in set(groups.tolist())):
        if rows.sum() < 2 or not (z := solutions[rows]).size:
            continue
        cuts: list[Ints] = []
        for scale in (np.ones(z.shape[1]), np.hypot(z.std(axis=0), 0.1)):
            tree = linkage(z / scale, "single", "chebyshev" if not cuts else "euclidean")
            gaps = tree[::-1, 2][:_MOST_BASINS]
            count = 0 if cuts else int((gaps > _FAR_APART).sum())
            ratios = gaps[:-1] / (gaps[1:] + 0.03)
            clear = np.flatnonzero(ratios[: len(z) // 2 - 1] > _GAP)
            cuts.append(fcluster(tree, 1 + max(count, clear.max(initial=-1) + 1), "maxclust"))
        parts[rows] = max(cuts, key=np.max)
    return np.unique(np.column_stack([groups, parts]), axis=0, return_inverse=True)[1].ravel()


def _telling(problem: Solved, z: Floats, count: int) -> list[int]:
    """The result, and evaluations near it that lie far from each other."""
    usable = (np.abs(z - z[0]).max(axis=1) < _REACH) & (np.abs(problem.outputs) < HUGE).all(axis=1)
    usable &= (problem.points == problem.points[0])[:, problem.space.categorical].all(axis=1)
    rows, gaps = [0], np.linalg.norm(z - z[0], axis=1) * usable
    while len(rows) < count and gaps.max() > _APART:
        rows.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(z - z[rows[-1]], axis=1))
    return rows if usable[0] else []


def _curvatures(
    problems: list[Solved], log: Bools, free: Bools, held: Bools, scale: Floats
) -> list[Floats | None]:
    """Each one's Hessian. Their mean is the prior of the next round, so a few points are enough."""
    k, samples = int(free.sum()), {}
    for i, each in enumerate(problems):
        offsets = logged(each.points, log) - logged(each.points[0], log)
        rises, z = each.values - each.values[0], offsets[:, free] / scale[free]
        usable = ~offsets[:, held].any(axis=1) & (np.abs(z).max(axis=1) < 10) & z.any(axis=1)
        usable &= (rises > 1e-11 * abs(each.values[0])) | (each.noise > 0)
        rows = np.flatnonzero(usable)[rises[usable].argsort()][: _NEAR * (1 + (each.noise > 0))]
        if len(rows) > k + 1:
            samples[i] = z[rows], rises[rows], each
    if sum(len(z) - k for z, *_ in samples.values()) < k * (k + 1) / 2:
        return [None] * len(problems)
    root, found = np.eye(k), dict[int, Floats]()
    for _ in range(_ROUNDS):
        fits = {i: _hessian(z @ root, rises, each) for i, (z, rises, each) in samples.items()}
        if not (found := {i: root @ h @ root.T for i, h in fits.items() if h is not None}):
            break
        known, frame, logarithms, _ = logarithms_of(np.array(list(found.values())))
        values, axes = np.linalg.eigh(exponential(known, frame, logarithms.mean(axis=0)))
        root = axes * np.sqrt(np.maximum(values, 1e-14 * values[-1]))
    ratios = []
    for i, h in found.items():
        z, rises, each = samples[i]
        if not each.noise:
            ratio = np.log(rises / ((z @ h) * z).sum(axis=1) * 2)[: max(len(z) * 2 // 3, k + 2)]
            ratios.append(np.median(np.abs(ratio)))
    if ratios and np.median(ratios) > _ROUGH:
        found = {}
    widen = np.eye(len(free))[:, free] / scale[free]
    whole = {i: widen @ h @ widen.T for i, h in found.items()}
    return [
        whole[i] if i in whole and is_curvature(whole[i]) else None for i in range(len(problems))
    ]


def _wells(
    problems: list[Solved], log: Bools, free: Bools, solutions: Floats, scale: Floats
) -> Ints:
    """Numbers from 1 up. Solutions are parted if they lie as far apart as one problem's minima."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import cdist

    gaps = []
    for each in problems:
        rows = np.argsort(each.values, kind="stable")[: _SEARCHED * (not each.noise)]
        z = (logged(each.points[rows], log) / scale)[:, free]
        distances = cdist(z, z)
        gap = np.where(np.tri(len(z), k=-1), distances, np.inf).min(axis=1, initial=np.inf)
        closed = (distances < gap[:, None] / 10).sum(axis=1) > 2 * free.sum() + 2
        if (found := gap[closed & (gap > 0.5) & (gap < np.inf)]).size:
            gaps.append(found.min())
    if len(gaps) < 2:
        return np.ones(len(solutions), dtype=int)
    tree = linkage((solutions / scale)[:, free], "complete")
    return np.asarray(fcluster(tree, 0.7 * np.median(gaps), "distance"))


def _hessian(z: Floats, rises: Floats, problem: Solved) -> Floats | None:
    """In coordinates in which it is expected to be round. No axis strays far from that."""
    unit = np.median(np.linalg.norm(z, axis=1))
    if problem.noise:
        noisy = regress(z / unit, rises[:, None], np.zeros(len(z)), 10.0, _LENGTHS)
        models = noisy[0] if noisy else None
    else:
        rounding = 1e-15 * abs(problem.values[0])
        fit = interpolate(z / unit, np.zeros(1), rises[:, None], (10, 1e6), _LENGTHS, rounding, 0.0)
        models = fit.models if fit else None
    if not models or not np.isfinite(h := models.hessian(np.ones(1)) / unit**2).all():
        return None
    values, axes = np.linalg.eigh(h)
    if not values.sum() > 0:
        return None
    return np.asarray(axes * np.maximum(np.abs(values), values[-1] / 100) @ axes.T)


def in_space_of(problem: Solved, names: tuple[str, ...], choices: dict[str, list[Any]]) -> Solved:
    """With its parameters in the order of `names`. Its categories are added to `choices`."""
    if not names or set(names) != set(problem.space.names):
        return problem
    space, points = problem.space, problem.points.copy()
    for i, own in space.choices.items():
        known = choices.setdefault(space.names[i], [])
        known += [each for each in own if place_of(each, known) < 0]
        points[:, i] = np.array([place_of(each, known) for each in own])[points[:, i].astype(int)]
    order = [space.names.index(name) for name in names]
    space = replace(
        space,
        names=names,
        choices={names.index(name): tuple(each) for name, each in choices.items()},
        values={names.index(space.names[i]): each for i, each in space.values.items()},
        **{key: getattr(space, key)[order] for key in ("lower", "upper", "whole", "log")},
    )
    return replace(problem, space=space, points=points[:, order])


def place_of(category: Any, choices: list[Any]) -> int:
    """Or −1. True is not taken for 1."""
    keys = [(isinstance(each, bool), each) for each in choices]
    key = isinstance(category, bool), category
    return keys.index(key) if key in keys else -1
