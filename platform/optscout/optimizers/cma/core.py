"""The search distribution of CMA-ES and its update, which sees ranks and never values.

Symbols and equation numbers follow Hansen, "The CMA Evolution Strategy: A Tutorial"
(arXiv:1604.00772, 2016), whose n is our d. We depart from it in these ways:

- A point is x = m + σ·scale∘(C^½ z), where (39) has BDz for C^½ z. The distribution is the same,
  and with the symmetric root z is already the whitened step C^-½ y of (43) and (46).
- `scale` holds the initial step sizes, so σ starts at 1 and C's condition does not depend on the
  units of the coordinates. It shrinks where a step would exceed `widest_step`.
- Without the active update, the weights (49) are those of BIPOP-CMA-ES in 2009. With it, the
  numerator of c_μ (58) gains the 1/4 that pycma has.
- σ grows by at most the factor e in a generation (44).
- C is decomposed every 1/(2d(c_1 + c_μ)) generations rather than in each.
"""

import math
from typing import NamedTuple

import numpy as np

from optscout.arrays import Floats, Ints
from optscout.compiled import kernel
from optscout.optimizers.cma.folding import Gaussian


class CMA:
    """One run's distribution: `decode` normal vectors into points, then `update` by their order.

    Attributes
    ----------
    axes, lengths : ndarray of shapes (d, d) and (d,)
        C's eigenvectors, as columns, and the roots of its eigenvalues, in ascending order.
    """

    def __init__(
        self, start: Gaussian, population_size: int, active: bool, widest_step: Floats
    ) -> None:
        self.dimension = d = len(start.mean)
        self.population_size = population_size
        self.weights, rates = _parameters(d, population_size, active)
        self._rates = np.array(rates)  # Numba takes an array much faster than a named tuple.
        self._widest_step = widest_step
        # C changes by c_1 + c_μ a generation, so its decomposition stays good for this long.
        self._lazy_gap = 0.5 / (d * (rates.c_1 + rates.c_mu))
        self.generation = 0
        self.mean = start.mean.copy()
        self.sigma = 1.0
        self.scale = start.deviations.copy()
        self.C = np.eye(d)
        self.p_sigma, self.p_c = np.zeros(d), np.zeros(d)
        self._decompose()

    def sample(self, rng: np.random.Generator, count: int | None = None) -> Floats:
        """Normal vectors of shape (count, d), by default for one population (38)."""
        return rng.standard_normal((count or self.population_size, self.dimension))

    def decode(self, z: Floats) -> Floats:
        """The points (n, d) that normal vectors (n, d) stand for, by (39) and (40)."""
        return _decode(z, self._root, self.mean, self.scale, self.sigma)

    def whitening(self) -> Floats:
        """The matrix W of shape (d, d) with z = (x − m) W."""
        inverse_root: Floats = (self.axes / self.lengths) @ self.axes.T
        return inverse_root / (self.sigma * self.scale)[:, None]

    def update(self, z: Floats, order: Ints) -> None:
        """Learn from a population whose best member is z[order[0]], and so on."""
        self.generation += 1
        self.sigma = _update(
            z, order, self.weights, self._rates, self.generation, self._root, self._widest_step,
            self.mean, self.sigma, self.scale, self.C, self.p_sigma, self.p_c,
        )  # fmt: skip
        if self.generation - self._decomposed_at > self._lazy_gap:
            self._decompose()

    def _decompose(self) -> None:
        eigenvalues, self.axes = np.linalg.eigh(self.C)
        self.lengths, self._root = _symmetric_root(eigenvalues, self.axes)
        self._decomposed_at = self.generation


class _Rates(NamedTuple):
    mu_eff: float
    c_sigma: float
    d_sigma: float
    c_c: float
    c_1: float
    c_mu: float


def _parameters(d: int, lam: int, active: bool) -> tuple[Floats, _Rates]:
    """The weights of the best μ points, or of all λ if active, and the learning rates."""
    mu = lam // 2
    raw = math.log((lam + 1) / 2 if active else mu + 1) - np.log(np.arange(1, lam + 1))  # (49)
    weights = raw[:mu] / raw[:mu].sum()  # (53)
    mu_eff = 1 / (weights @ weights)  # (8)
    c_sigma = (mu_eff + 2) / (d + mu_eff + 5)  # (55)
    d_sigma = 1 + c_sigma + 2 * max(0, math.sqrt((mu_eff - 1) / (d + 1)) - 1)  # (55)
    c_c = (4 + mu_eff / d) / (d + 4 + 2 * mu_eff / d)  # (56)
    c_1 = 2 / ((d + 1.3) ** 2 + mu_eff)  # (57), with α_cov = 2
    offset = 0.25 if active else 0.0
    c_mu = min(1 - c_1, 2 * (offset + mu_eff - 2 + 1 / mu_eff) / ((d + 2) ** 2 + mu_eff))  # (58)
    if active:
        negative = raw[mu:] / -raw[mu:].sum()
        total = min(
            1 + c_1 / c_mu,  # (50)
            1 + 2 / (negative @ negative) / (mu_eff + 2),  # (51)
            (1 - c_1 - c_mu) / (d * c_mu),  # (52), which keeps C positive definite
        )
        weights = np.concatenate([weights, total * negative])  # (53)
    return weights, _Rates(mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu)


@kernel(reorder=True)
def _decode(z: Floats, root: Floats, mean: Floats, scale: Floats, sigma: float) -> Floats:
    n, d = z.shape
    points = np.empty((n, d))
    for k in range(n):
        for i in range(d):
            y = 0.0
            for j in range(d):
                y += root[i, j] * z[k, j]
            points[k, i] = mean[i] + sigma * scale[i] * y
    return points


@kernel(reorder=True)
def _update(
    z: Floats, order: Ints, weights: Floats, rates: Floats, generation: int, root: Floats,
    widest_step: Floats,
    mean: Floats, sigma: float, scale: Floats, C: Floats, p_sigma: Floats, p_c: Floats,
) -> float:  # fmt: skip
    """Update the arrays of the last line in place, and return the new σ."""
    mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu = rates
    d = len(mean)

    # Recombination, and the rank-μ matrix Σ w y yᵀ.
    y, y_w, z_w, rank_mu = np.empty(d), np.zeros(d), np.zeros(d), np.zeros((d, d))
    total_weight = 0.0
    for rank in range(len(weights)):
        k, w = order[rank], weights[rank]
        total_weight += w
        z_squared = 0.0
        for i in range(d):
            y_i = 0.0
            for j in range(d):
                y_i += root[i, j] * z[k, j]
            y[i] = y_i
            z_squared += z[k, i] ** 2
            y_w[i] += max(w, 0.0) * y_i  # (41)
            z_w[i] += max(w, 0.0) * z[k, i]
        if w < 0:
            w *= d / z_squared  # (46)
        for i in range(d):
            for j in range(i + 1):
                rank_mu[i, j] += w * y[i] * y[j]

    # The evolution paths p_σ (43) and p_c (45). h_σ holds p_c back while σ is far too small.
    p_squared = 0.0
    for i in range(d):
        mean[i] += sigma * scale[i] * y_w[i]  # (42), with c_m = 1 (54)
        p_sigma[i] += math.sqrt(c_sigma * (2 - c_sigma) * mu_eff) * z_w[i] - c_sigma * p_sigma[i]
        p_squared += p_sigma[i] ** 2
    length = math.sqrt(p_squared / d) / (1 - 1 / (4 * d) + 1 / (21 * d**2))  # ‖p_σ‖ / E‖N(0, I)‖
    h_sigma = length < (1.4 + 2 / (d + 1)) * math.sqrt(1 - (1 - c_sigma) ** (2.0 * generation))
    for i in range(d):
        p_c[i] += h_sigma * math.sqrt(c_c * (2 - c_c) * mu_eff) * y_w[i] - c_c * p_c[i]

    # The covariance (47). Only its lower triangle is kept up, and only that is read.
    decay = 1 - c_1 - c_mu * total_weight + (1 - h_sigma) * c_1 * c_c * (2 - c_c)
    for i in range(d):
        for j in range(i + 1):
            C[i, j] = decay * C[i, j] + c_1 * p_c[i] * p_c[j] + c_mu * rank_mu[i, j]

    sigma *= math.exp(min(1.0, c_sigma / d_sigma * (length - 1)))  # (44)
    for i in range(d):
        if sigma * scale[i] * math.sqrt(C[i, i]) > widest_step[i]:
            scale[i] = widest_step[i] / (sigma * math.sqrt(C[i, i]))
    return sigma


@kernel(reorder=True)
def _symmetric_root(eigenvalues: Floats, axes: Floats) -> tuple[Floats, Floats]:
    d = len(eigenvalues)
    lengths, root = np.empty(d), np.empty((d, d))
    for k in range(d):
        # Rounding can make an eigenvalue negative. The floor is past the limit that stops a run.
        lengths[k] = math.sqrt(max(eigenvalues[k], 1e-16 * eigenvalues[-1]))
    for i in range(d):
        for j in range(i + 1):
            entry = 0.0
            for k in range(d):
                entry += axes[i, k] * lengths[k] * axes[j, k]
            root[i, j] = root[j, i] = entry
    return lengths, root
