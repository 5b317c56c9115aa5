"""A quadratic's minimum within a ball and linear limits."""

import math
from typing import NamedTuple

import numpy as np

from optscout.arrays import Floats, Ints

_SECULAR_STEPS, _NEAR_THE_SPHERE = 12, 1.02
_RELEASES = 3  # Each costs a decomposition, and the next iteration can release more.
_SHARE_OF_THE_GAP = 0.3  # Tuned: how far from the points that work a `wall` stands.


class Limits(NamedTuple):
    """low ≤ z·normals ≤ high, with unit columns (d, m) and limits (m,) that z = 0 meets."""

    normals: Floats
    low: Floats
    high: Floats

    def sides(self, z: Floats) -> Ints:
        """For each limit, −1 if z lies on the low side, 1 on the high side, or else 0."""
        at = z @ self.normals
        return (self.high - at < 1e-9).astype(np.int64) - (at - self.low < 1e-9)

    def within(self, z: Floats, basis: Floats) -> "Limits":
        """The limits of u, where the step is z + u·basis."""
        normals, at = basis @ self.normals, z @ self.normals
        norms = np.linalg.norm(normals, axis=0)
        kept = norms > 1e-9 * norms.max(initial=0.0)
        low, high = np.minimum(self.low - at, 0), np.maximum(self.high - at, 0)
        return Limits(*(each[..., kept] / norms[kept] for each in (normals, low, high)))


def lowest(g: Floats, h: Floats, limits: Limits, radius: float = 1.0) -> Floats:
    """Minimise gᵀz + ½·zᵀHz by a primal active set (Nocedal and Wright, 2006, section 16.5)."""
    normals, low, high = limits
    z, side = np.zeros(len(g)), (high <= 0).astype(np.int64) - (low >= 0)
    if side.any():
        side[side * _multipliers(normals, side, g) >= 0] = 0
    releases = 0
    for _ in range(2 * len(low) + 2):
        target, mu = _on_face(g, h, z, normals[:, side != 0], radius)
        at, change = z @ normals, (target - z) @ normals
        moving = np.flatnonzero((side == 0) & (np.abs(change) > 1e-14))
        room = (np.where(change > 0, high, low) - at)[moving] / change[moving]
        if room.min(initial=1.0) < 1:
            hit = moving[room.argmin()]
            z, side[hit] = z + max(room.min(), 0.0) * (target - z), np.sign(change[hit])
            continue
        z = target
        if releases == _RELEASES or not side.any():
            break
        pull = side * _multipliers(normals, side, g + h @ z + mu * z)
        if pull.max() <= 0:
            break
        side[pull.argmax()], releases = 0, releases + 1
    return z


def aside(direction: Floats, g: Floats, limits: Limits, length: float) -> Floats:
    """A step of `length` that gets far along `direction` or against it, downhill if both can."""
    if g @ direction > 0:
        direction = -direction
    flat = np.zeros((len(g), len(g)))
    z = lowest(-direction, flat, limits, length)
    if z @ direction < length / 2:
        back = lowest(direction, flat, limits, length)
        return back if -back @ direction > z @ direction else z
    return z


def along(normals: Floats) -> Floats:
    """Orthonormal columns (d, d − k) that are perpendicular to k independent `normals`."""
    return np.linalg.qr(normals, "complete")[0][:, normals.shape[1] :]


def _multipliers(normals: Floats, side: Ints, gradient: Floats) -> Floats:
    found = np.zeros(len(side))
    found[side != 0] = np.linalg.lstsq(normals[:, side != 0], gradient)[0]
    return found


def _on_face(g: Floats, h: Floats, z: Floats, held: Floats, radius: float) -> tuple[Floats, float]:
    if not held.size:
        return _in_ball(g, h, radius)
    free = along(held)
    foot = z - free @ (z @ free)
    left = radius**2 - foot @ foot
    if not free.size or left < 1e-12:
        return z, 0.0
    u, mu = _in_ball((g + h @ foot) @ free, free.T @ h @ free, math.sqrt(left))
    return foot + free @ u, mu


def _in_ball(g: Floats, h: Floats, radius: float) -> tuple[Floats, float]:
    """The minimum and its multiplier, by Newton's method on the secular equation (section 4.3)."""
    curvatures, axes = np.linalg.eigh(h)
    a = g @ axes
    # At this μ the step is still too long, unless μ = 0 or this is the hard case.
    mu = max(-curvatures[0] * (1 + 1e-12), float((np.abs(a) / radius - curvatures).max()), 0.0)
    tiny = 1e-14 * abs(curvatures[-1]) + 1e-200
    for _ in range(_SECULAR_STEPS):
        shifted = curvatures + mu + tiny
        s = -a / shifted
        if (length := math.sqrt(s @ s)) <= _NEAR_THE_SPHERE * radius:
            break
        mu += (length / radius - 1) * length**2 / float(s**2 @ (1 / shifted))
    if curvatures[0] < -tiny and length < radius:
        s[0] = math.copysign(math.sqrt(radius**2 - length**2 + s[0] ** 2), s[0])
    return axes @ s, mu


def wall(working: Floats, failed: Floats) -> tuple[Floats, float] | None:
    """The edge of a region in which evaluations fail, as a plane a·z = b > 0 with |a| = 1.

    It is normal to the shortest way between the two sets' convex hulls, which gives the widest
    margin (Bennett and Bredensteiner, 2000). Where failures strike at random there is none.
    """
    if not len(failed):
        return None
    from scipy.optimize import nnls

    working = np.vstack([np.zeros(failed.shape[1]), working[(working**2).sum(axis=1) < 16]])
    signed = np.vstack([failed, -working]).T
    is_failure = np.arange(signed.shape[1]) < len(failed)
    # Each set's weights are to sum to 1, which two heavy rows demand.
    system, right = np.vstack([signed, 1e3 * is_failure, 1e3 * ~is_failure]), np.zeros(len(signed))
    try:
        normal = signed @ nnls(system, np.append(right, [1e3, 1e3]))[0]
    except RuntimeError:
        return None
    normal /= np.linalg.norm(normal) + 1e-300
    inner, outer = float((working @ normal).max()), float((failed @ normal).min())
    return (normal, inner + _SHARE_OF_THE_GAP * (outer - inner)) if outer > inner + 1e-6 else None
