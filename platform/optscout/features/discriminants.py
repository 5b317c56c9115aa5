"""Linear, quadratic and mixture discriminant analysis, fitted to all folds at once.

Each model returns, for every point, the log odds that it lies below the level according to the
fit that did not see it. Priors are the classes' shares of the training points.
"""

from dataclasses import dataclass

import numpy as np

from optscout.arrays import Bools, Floats, Ints
from optscout.compiled import kernel
from optscout.features.quantization import DRAWS, subclasses

EM_STEPS = 5


class Unfit(Exception):
    """The model is not defined on some training set."""


@dataclass(frozen=True, eq=False)
class Folds:
    """Points sorted by class and then fold, with each class's moments outside each of k folds.

    Attributes
    ----------
    columns : ndarray of shape (d, n)
    below, fold : ndarray of shape (n,)
    parts : list of (class, fold, slice)
        Where each class's points of each fold are. Class 1 lies below the level.
    counts : ndarray of shape (2, k)
    sums : ndarray of shape (2, k, d)
    products : ndarray of shape (2, k, d, d)
    """

    columns: Floats
    below: Bools
    fold: Ints
    parts: list[tuple[int, int, slice]]
    counts: Floats
    sums: Floats
    products: Floats

    @classmethod
    def split(cls, columns: Floats, below: Bools, fold: Ints) -> "Folds":
        """From standardised columns of shape (d, n), and folds numbered from 0."""
        d, k = len(columns), int(fold.max()) + 1
        cell = (below * k + fold).astype(np.uint8)
        order = np.argsort(cell, kind="stable")
        columns = columns.take(order, axis=1)
        ends = np.cumsum(np.bincount(cell, minlength=2 * k)).tolist()
        parts = [(i // k, i % k, slice(a, ends[i])) for i, a in enumerate([0, *ends[:-1]])]
        augmented = np.vstack((columns, np.ones(len(order))))
        held_out = np.empty((2, k, d + 1, d + 1))
        for label, f, part in parts:
            held_out[label, f] = augmented[:, part] @ augmented[:, part].T
        moments = held_out.sum(axis=1, keepdims=True) - held_out
        counts, sums, products = moments[..., d, d], moments[..., d, :d], moments[..., :d, :d]
        return cls(columns, below[order], fold[order], parts, counts, sums, products)

    def centred(self) -> tuple[Floats, Floats]:
        """The means (2, k, d) and the scatter matrices (2, k, d, d) of the training sets."""
        means = self.sums / self.counts[..., None]
        return means, self.products - self.sums[..., :, None] * means[..., None, :]


def lda(folds: Folds) -> Floats:
    """Two Gaussians with one covariance."""
    means, scatter = folds.centred()
    freedom = np.maximum(folds.counts.sum(axis=0) - 2, 1)
    covariance = scatter.sum(axis=0) / freedom[:, None, None]
    whiten = _whitening(covariance)
    weights = (whiten.mT @ (whiten @ (means[1] - means[0])[..., None]))[..., 0]
    midpoint = (weights * means.mean(axis=0)).sum(axis=1)
    offsets = np.log(folds.counts[1] / folds.counts[0]) - midpoint
    return np.asarray(
        np.einsum("nd,dn->n", weights[folds.fold], folds.columns) + offsets[folds.fold]
    )


def qda(folds: Folds) -> Floats:
    """Two Gaussians, each with its own covariance."""
    d = len(folds.columns)
    if folds.counts.min() <= d:
        raise Unfit(f"qda needs more than {d} points of each class in every training set")
    means, scatter = folds.centred()
    whiten = _whitening(scatter / (folds.counts - 1)[..., None, None])
    centres = whiten @ means[..., None]
    offsets = np.log(folds.counts) + np.log(np.diagonal(whiten, axis1=2, axis2=3)).sum(axis=2)
    residuals = np.empty((2, *folds.columns.shape))
    for _, f, part in folds.parts:
        residuals[..., part] = whiten[:, f] @ folds.columns[:, part] - centres[:, f]
    scores = offsets[:, folds.fold] - 0.5 * np.einsum("cdn,cdn->cn", residuals, residuals)
    return np.asarray(scores[1] - scores[0])


def mda(folds: Folds, rng: np.random.Generator) -> Floats:
    """Mixtures of Gaussians with one covariance (Hastie and Tibshirani, 1996), fitted by EM."""
    k, n, boundary = folds.counts.shape[1], len(folds.fold), int((~folds.below).sum())
    labels = subclasses(
        folds.columns.astype(np.float32), boundary, folds.fold, rng.random((k, *DRAWS))
    )
    # With a row of ones, one product gives sums and counts, and another gives affine scores.
    augmented = np.vstack((folds.columns, np.ones(n)))
    classes = (slice(0, boundary), slice(boundary, n))
    # Each class's responsibilities, of shape (k, its subclasses, its points). Held out, they are 0.
    shares = [
        (labels[:, None, part] == np.arange(labels[:, part].max() + 1)[:, None]).astype(float)
        for part in classes
    ]
    split, training = shares[0].shape[1], [share.sum(axis=1) for share in shares]
    products, sizes = folds.products.sum(axis=0), folds.counts.sum(axis=0)[:, None, None]
    for step in range(EM_STEPS):
        moments = [_apply(s, augmented[:, part].T) for s, part in zip(shares, classes, strict=True)]
        weights = _maximise(np.concatenate(moments, axis=1), products, sizes)
        for c, own in enumerate((weights[:, :split], weights[:, split:])):
            if step < EM_STEPS - 1 and own.shape[1] > 1:  # A lone subclass keeps all its points.
                shares[c] = _expect(_apply(own, augmented[:, classes[c]]), training[c])
    scores = np.empty((weights.shape[1], n))
    for _, f, part in folds.parts:
        scores[:, part] = weights[f] @ augmented[:, part]
    densities = np.exp(np.maximum(scores - scores.max(axis=0), -100))
    return np.asarray(np.log(densities[split:].sum(axis=0) / densities[:split].sum(axis=0)))


def _apply(stack: Floats, matrix: Floats) -> Floats:
    """`stack @ matrix` as one product, which is faster than one for each fold."""
    return (stack.reshape(-1, stack.shape[2]) @ matrix).reshape(*stack.shape[:2], -1)


def _maximise(moments: Floats, products: Floats, sizes: Floats) -> Floats:
    """Each subclass's log density as an affine function, from its sum and count (k, r, d + 1)."""
    sums, counts = moments[..., :-1], np.maximum(moments[..., -1:], 1e-300)  # Some may be empty.
    means = sums / counts
    whiten = _whitening((products - sums.mT @ means) / sizes)
    slopes = means @ whiten.mT @ whiten
    offsets = np.log(counts) - 0.5 * (slopes * means).sum(axis=2, keepdims=True)
    return np.concatenate((slopes, offsets), axis=2)


def _expect(scores: Floats, training: Floats) -> Floats:
    """Turn log densities (k, r, m) into responsibilities, in place."""
    _subtract_largest(scores)
    np.exp(scores, out=scores)  # NumPy's is vectorised, and Numba's is not.
    _normalise(scores, training)
    return scores


@kernel()
def _subtract_largest(scores: Floats) -> None:
    k, r, m = scores.shape
    for f in range(k):
        largest = scores[f, 0].copy()
        for s in range(1, r):
            for i in range(m):
                largest[i] = max(largest[i], scores[f, s, i])
        for s in range(r):
            for i in range(m):
                scores[f, s, i] = max(scores[f, s, i] - largest[i], -100.0)  # Underflow is slow.


@kernel()
def _normalise(densities: Floats, training: Floats) -> None:
    """Scale each point's densities to sum to 1, or to 0 where it is held out."""
    k, r, m = densities.shape
    for f in range(k):
        scale = np.zeros(m)
        for s in range(r):
            for i in range(m):
                scale[i] += densities[f, s, i]
        for i in range(m):
            scale[i] = training[f, i] / scale[i]
        for s in range(r):
            for i in range(m):
                densities[f, s, i] *= scale[i]


def _whitening(covariances: Floats) -> Floats:
    """L⁻¹ for each covariance LLᵀ in a stack. LAPACK's overhead would dwarf matrices this small."""
    d = covariances.shape[-1]
    inverses = np.zeros(covariances.shape)
    if not _invert_factors(covariances.reshape(-1, d, d), inverses.reshape(-1, d, d)):
        raise Unfit("a covariance matrix is singular: too few points, or they lie in a plane")
    return inverses


@kernel(reorder=True)
def _invert_factors(covariances: Floats, inverses: Floats) -> bool:
    """Fill zeroed `inverses` by Gram–Schmidt, a row at a time. False if one is singular."""
    for m in range(len(covariances)):
        S, W = covariances[m], inverses[m]
        for i in range(len(S)):
            W[i, i], variance = 1.0, S[i, i]
            for a in range(i):
                L_ia = 0.0
                for b in range(a + 1):
                    L_ia += W[a, b] * S[i, b]
                for b in range(a + 1):
                    W[i, b] -= L_ia * W[a, b]
                variance -= L_ia * L_ia
            # The columns have variance 1, so one this small is what rounding leaves of zero.
            if not variance >= 1e-12:
                return False
            scale = 1 / np.sqrt(variance)
            for b in range(i + 1):
                W[i, b] *= scale
    return True
