"""The quadratics that best explain the outputs around a centre, if they are smooth there.

The terms of an output's Taylor series get Gaussian priors, which makes it a Gaussian process with a
polynomial kernel. With z·z′ = s, the kernel is

    κ·|z|²|z′|² + s²·(1 + s/ℓ² + c·(s/ℓ²)²),

beside a linear term whose prior is nearly flat. The first term lets the Hessian be any multiple of
the identity. The second is the least Frobenius norm of NEWUOA (Powell, 2006) for the rest of it.
The cubic and quartic terms take up what no quadratic explains, so that far points count less and
none has to be discarded for the sake of the geometry. The length ℓ, at which they rival the
quadratic, follows the likelihood. So does the warp of a single output, or each one's noise.

All outputs share one kernel matrix, and no output's Hessian is formed. So a fit costs hardly more
for a thousand residuals than for one.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from optscout.arrays import Floats

_QUARTIC, _REMAINDER = 0.17, 1e-3  # Tuned: c, and the weight of all higher terms.
_JITTER = 1e-11  # Keeps the kernel's matrix positive definite in float64.
_WARP_FACTORS = np.array([1.0, 2.0, 0.5, 0.0, 8.0])
_NOISE_RATIOS = 10.0 ** np.arange(-12, 3.1, 0.5)


@dataclass(frozen=True, eq=False)
class Models:
    """y(z) ≈ centre + z·slopes + Σᵢ weightsᵢ·(z·pointsᵢ)² + rounds·|z|².

    Attributes
    ----------
    centre, slopes, weights, points, rounds : ndarray of shapes (m,), (k, m), (n, m), (n, k), (m,)
    """

    centre: Floats
    slopes: Floats
    weights: Floats
    points: Floats
    rounds: Floats

    def __call__(self, z: Floats) -> Floats:
        """The outputs (..., m) at steps (..., k)."""
        squares = np.square(z).sum(axis=-1, keepdims=True)
        bends = (z @ self.points.T) ** 2 @ self.weights + squares * self.rounds
        return np.asarray(self.centre + z @ self.slopes + bends)

    def jacobian(self, z: Floats) -> Floats:
        """Of shape (k, m)."""
        bends = (self.points.T * (self.points @ z)) @ self.weights + z[:, None] * self.rounds
        return np.asarray(self.slopes + 2 * bends)

    def hessian(self, multipliers: Floats) -> Floats:
        """That of the outputs' sum with these factors (m,)."""
        h = 2 * (self.points.T * (self.weights @ multipliers)) @ self.points
        h.flat[:: len(h) + 1] += 2 * (self.rounds @ multipliers)
        return np.asarray(h)

    def within(self, z: Floats, basis: Floats) -> "Models":
        """As functions of u, where the step is z + u·basis, whose rows are orthogonal and alike."""
        slopes, rounds = basis @ self.jacobian(z), self.rounds * (basis[0] @ basis[0])
        return Models(self(z), slopes, self.weights, self.points @ basis.T, rounds)

    def shifted(self, by: Floats) -> "Models":
        return replace(self, centre=self.centre + by)


@dataclass(frozen=True, eq=False)
class Fit:
    """Models, and how far they can be trusted.

    Attributes
    ----------
    covariance : ndarray of shape (k, k)
        That of any output's slopes, up to a factor. It depends on the points' places alone, and so
        measures how well they are poised.
    sigma : float
        The root of that factor, for a single output.
    warp : float
        A single output's rise v is modelled as log(1 + warp·v) / warp.
    """

    models: Models
    covariance: Floats
    sigma: float
    length: float
    warp: float


def interpolate(
    z: Floats,
    centre: Floats,
    outputs: Floats,
    prior: tuple[float, float],
    lengths: set[float],
    rounding: float,
    warp: float | None,
) -> Fit | None:
    """Universal kriging (Rasmussen and Williams, 2006, section 2.7) of outputs (n, m) at z (n, k).

    `prior` is κ and the linear term's variance. With a `warp`, there is one output, no lower than
    `centre`, and `rounding` is its error. Otherwise that is a distance. Returns None if the
    arithmetic breaks down.
    """
    from scipy.linalg.lapack import dpotrf, dtrtrs

    (n, k), products, rises = z.shape, z @ z.T, outputs - centre
    r2, warps = products.diagonal(), np.array([warp or 0.0])
    if warp is None:
        sizes = np.median(np.abs(rises.T) / np.sqrt(r2), axis=1)
        sizes = np.maximum(sizes, 1e-6 * np.abs(rises).max(axis=0) + 1e-150)
        y = rises / sizes
    else:  # Each column of y is the output under another warp.
        v = rises[:, 0]
        if n > k + 2 and v.max() > 0:
            warps = _WARP_FACTORS * max(warp, 0.01 / v.max())
            warps[-1] = max(warps[-1], 1 / (np.sort(v)[n // 4] + 1e-100 * v.max()))
        sizes = np.sort(v / np.maximum(r2, 1))[[n // 2]] + 10 * rounding + 1e-200
        bent, rounding = np.log1p(np.outer(v, warps)), rounding / sizes[0]
        y = np.divide(bent, warps, out=np.outer(v, warps == 0), where=warps > 0) / sizes

    best, least, freedom = None, math.inf, max(n - k, 1)
    for length in sorted(lengths):
        kernel = _kernel(products, prior[0], length)
        kernel.flat[:: n + 1] += _JITTER * (kernel.diagonal() + 10 * r2) + rounding**2
        root, failed = dpotrf(kernel.T, lower=True, overwrite_a=True)
        if failed:
            continue
        whitened = dtrtrs(root, np.hstack([z, y]), lower=True)[0]
        basis = whitened[:, :k]
        information = basis.T @ basis
        information.flat[:: k + 1] += 1e-15 * information.trace() + 1 / prior[1]
        covariance = np.linalg.inv(information)
        slopes = covariance @ (basis.T @ whitened[:, k:])
        left = whitened[:, k:] - basis @ slopes
        squares, j, columns = (left**2).sum(axis=0) + 1e-100, 0, slice(None)
        if warp is None:
            misfit = math.log(squares.sum()) / 2
        else:
            misfits = np.log(squares) / 2 + bent.mean(axis=0)
            misfit, columns = misfits[j := int(misfits.argmin())], slice(j, j + 1)
        misfit *= freedom  # The negative logarithm of the restricted likelihood.
        misfit += np.log(root.diagonal()).sum() + np.linalg.slogdet(information)[1] / 2
        if -math.inf < misfit < least:
            weights, least = dtrtrs(root, left[:, columns], lower=True, trans=1)[0] * sizes, misfit
            models = Models(centre, slopes[:, columns] * sizes, weights, z, prior[0] * r2 @ weights)
            sigma = sizes[0] * math.sqrt(squares[j] / freedom)
            best = Fit(models, covariance, sigma, length, warps[j])
    return best


def regress(
    z: Floats, outputs: Floats, blocks: Floats, roundness: float, lengths: set[float]
) -> tuple[Models, Floats, Floats, float] | None:
    """The same models for noisy outputs (n, m), in `blocks` that share a seed.

    Returns them with each output's noise in one evaluation, the standard error of their `centre`,
    and the likeliest of `lengths`.
    """
    (n, k), products = z.shape, z @ z.T
    members = blocks[:, None] == np.unique(blocks)
    contrasts = members[:, 1:].astype(float) - members[:, :1]
    trend = np.hstack([np.ones((n, 1)), z, contrasts])
    axes, sizes, back = np.linalg.svd(trend)
    rank = np.count_nonzero(sizes > 1e-9 * sizes[0])
    if n < rank + 2:
        return None
    solver, rest = back[:rank].T / sizes[:rank] @ axes[:, :rank].T, axes[:, rank:]
    middle = np.median(outputs, axis=0)
    units = np.abs(outputs - middle).max(axis=0) + 1e-150
    y, best = (outputs - middle) / units, None
    for length in sorted(lengths):
        kernel = _kernel(products, roundness, length)
        spectrum, modes = np.linalg.eigh(rest.T @ kernel @ rest)
        parts = (modes := rest @ modes).T @ y
        variances = np.abs(spectrum) + _NOISE_RATIOS[:, None]
        scales = (1 / variances) @ parts**2 / (n - rank) + 1e-100
        misfits = (n - rank) * np.log(scales) + np.log(variances).sum(axis=1, keepdims=True)
        chosen, misfit = misfits.argmin(axis=0), misfits.min(axis=0).sum()
        if best is None or misfit < best[0]:
            noise = scales[chosen, np.arange(len(chosen))] * _NOISE_RATIOS[chosen]
            best = misfit, length, kernel, modes @ (parts / variances[chosen].T), noise
    assert best is not None
    _, length, kernel, weights, noise = best
    coefficients = solver @ (y - kernel @ weights) * units
    weights, between = weights * units, np.zeros(len(units))
    if contrasts.size:
        effects = coefficients[k + 1 :]
        between = np.vstack([effects, -effects.sum(axis=0)]).var(axis=0, ddof=1)
    rounds = roundness * products.diagonal() @ weights
    models = Models(middle + coefficients[0], coefficients[1 : k + 1], weights, z, rounds)
    # The curvature takes some of the points' evidence, so the error is about twice the trend's.
    errors = 4 * noise * units**2 * (solver[0] @ solver[0])
    errors += between / members.shape[1]
    return models, np.sqrt(noise * units**2 + between), np.sqrt(errors), length


def _kernel(products: Floats, roundness: float, length: float) -> Floats:
    r2, t = products.diagonal(), products / length**2
    kernel = products**2 * (1 + t * (1 + _QUARTIC * t)) + np.outer(roundness * r2, r2)
    kernel.flat[:: len(r2) + 1] += _REMAINDER * r2**2 * t.diagonal() ** 3
    return np.asarray(kernel)
