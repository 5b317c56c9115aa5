"""Least squares from a Gram matrix, tolerant of columns that depend on others."""

import numpy as np
from scipy.linalg import lapack

from optscout.arrays import Floats, Ints

# A column counts as dependent when the others leave less than this share of its squared norm.
DEPENDENT = 1e-12


def independent(gram: Floats) -> tuple[Ints, Floats]:
    """A largest set of independent columns, and the lower Cholesky factor of their Gram matrix.

    The factor's upper triangle is left as it was.
    """
    diagonal = gram.diagonal()
    factor, failed = lapack.dpotrf(gram, lower=True, clean=False)
    if not failed and (factor.diagonal() ** 2 > 1e-6 * diagonal).all():
        return np.arange(len(gram)), factor
    # Pivoting reveals the rank, and is slower.
    norms = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scaled = gram / norms / norms[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(scaled, tol=DEPENDENT, lower=True)
    kept = pivots[:rank].astype(np.int64) - 1
    return kept, factor[:rank, :rank] * norms[kept, None]


def solve(gram: Floats, moments: Floats) -> tuple[Floats, int]:
    """The coefficients from AᵀA and Aᵀy, zero for dependent columns, and the rank of A."""
    kept, factor = independent(gram)
    coefficients = np.zeros(len(gram))
    coefficients[kept] = lapack.dpotrs(factor, moments[kept], lower=True)[0]
    return coefficients, len(kept)
