"""The distinct local minima among a run's trials."""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from optscout.arrays import Floats
from optscout.optimizers.local.trust_region.step import along
from optscout.session.explain.local import Local, Trials

_MOST_CANDIDATES, _MOST_FITS = 400, 40
# Lengths are in sizes of the coordinates: between distinct minima, and of a search that has closed.
_DISTINCT, _CLOSED = 2e-3, 1e-5
_SETTLED = 0.02  # What a descent may still gain, as a share of its height above the best value.


class Minimum(NamedTuple):
    x: Any
    fun: float


def minima(trials: Trials) -> list[Minimum]:
    """The best first. Each is far from any better trial, and its neighbours show no way down."""
    values, space = np.where(trials.feasible, trials.values, np.inf), trials.space
    z, k = trials.u / trials.sizes, int(trials.smooth.sum())
    leading = np.flatnonzero((values == minimum_filter1d(values, 2 * k + 3)) & trials.feasible)
    leading = leading[values[leading].argsort(kind="stable")]
    found, fits = list[int](), 0
    for _ in range(_MOST_CANDIDATES):
        if not len(leading) or fits == _MOST_FITS:
            break
        i, x = leading[0], trials.x[leading[0]]
        distances = np.abs(z - z[i])[:, trials.smooth].max(axis=1, initial=0.0)
        same = (trials.x == x)[:, space.discrete].all(axis=1)
        leading = leading[~(same & (distances < _DISTINCT))[leading]]
        steps = [space.snap(x, np.where(space.categorical, 0.0, side)) for side in (-1, 1)]
        beside = ((steps[0] <= trials.x) & (trials.x <= steps[1]))[:, space.discrete].all(axis=1)
        better = values < values[i]
        better[found] = True
        gap = distances[better & same].min(initial=1.0)
        near = distances[same & (distances < gap / 2)]
        if gap < _DISTINCT or (better & beside & ~same).any() or len(near) <= k:
            continue
        if not k:
            moves = np.vstack([np.where(np.eye(len(x)), each, x) for each in steps])
            if all((trials.x[beside] == move).all(axis=1).any() for move in moves):
                found.append(i)
            continue
        fits += 1
        height, closed = values[i] - values.min(), (near < _CLOSED).sum() > 10 * (k + 1)
        settled, flat = _is_settled(Local(trials, i, gap / 2), gap, height)
        # The floor of a flat valley is one minimum, wherever descents have reached it.
        level = 1e-6 * (abs(values[i]) + 1e-6 * np.ptp(trials.values[same & (distances < gap)]))
        if (settled or closed) and not (flat and (values[i] - values[found] <= level).any()):
            found.append(i)
    return [Minimum(space.shown(trials.x[i]), float(values[i])) for i in found]


def _is_settled(local: Local, gap: float, height: float) -> tuple[bool, bool]:
    """Whether the model's own minimum is close by, and whether it has a flat direction."""
    from scipy.optimize import nnls

    if (fit := local.sharpest) is None:
        return False, False
    (g, errors), (_, normals, places) = local.gradient(fit), local.faces()
    h = local.hessian(min(local.fits, key=lambda each: local.hessian(each)[1].sum()))[0]
    free: Floats = np.eye(len(g))
    if len(normals):
        normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
        pressed = nnls(normals.T, -g / (np.linalg.norm(g) + 1e-300))[0] > 0
        free = along(normals[pressed].T) if pressed.any() else free
        if not free.size or (places[pressed] >= len(g)).any():  # A limit has its own curvature.
            left = np.linalg.norm(g @ free) + np.linalg.norm(errors)
            return bool(left < _SETTLED * np.linalg.norm(g)), False
    curvatures, axes = np.linalg.eigh(free.T @ h @ free)
    flat, curvatures = curvatures[0] < 1e-7 * curvatures[-1], curvatures + 1e-7 * curvatures[-1]
    if not curvatures[0] > 0:
        return False, flat
    axes = free @ axes
    doubt = (
        np.einsum("ij,ik,kj->j", axes, fit.covariance, axes) * errors[0] ** 2 / fit.covariance[0, 0]
    )
    squares = (g @ axes) ** 2 + doubt
    step, gain = np.sqrt(squares @ curvatures**-2), squares @ (0.5 / curvatures)
    return bool(step < gap / 10 and (step < _DISTINCT / 2 or gain < _SETTLED * height)), flat
