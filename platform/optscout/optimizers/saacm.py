"""s*ACM-ES: CMA-ES that runs on a ranking SVM for as many generations as the SVM has earned."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import Search, Start
from optscout.optimizers.cma_es import Restarting, evolve
from optscout.optimizers.cma_space import Space

if TYPE_CHECKING:
    from optscout.optimizers.cma_core import CMA
    from optscout.optimizers.cma_stops import Stops

_WIDTH = 3.0
_LONGEST_LIFE = 20
_USELESS_ERROR = 0.35
_LEARNING_RATE = 0.2
_LONGEST_REST = 8


@dataclass(frozen=True, kw_only=True)
class SAACMES(Restarting):
    """Self-adaptive ACM-ES. Its points do not change under a strictly increasing map of f.

    The parameters are those of `Restarting`.
    """

    family = "surrogate-assisted"
    citation = (
        "Loshchilov, Schoenauer and Sebag (2012). Self-Adaptive Surrogate-Assisted Covariance "
        "Matrix Adaptation Evolution Strategy. GECCO."
    )

    active: bool = True
    restarts: int = 9

    def _run(
        self,
        cma: "CMA",
        stops: "Stops",
        space: Space,
        rng: np.random.Generator,
        start: Start | None,
    ) -> Search:
        from optscout.optimizers.rank_svm import RankSVM
        from optscout.optimizers.rank_svm_exact import hard_margin

        size = min(20 + int(2 * cma.dimension**1.7), 500)
        points, values = (known[-size:] for known in space.archive(start))
        if 2 * cma.population_size > size:
            return (yield from evolve(cma, stops, space, rng))
        error, life, rest, wait = _USELESS_ERROR, 0, 0, 0
        while True:
            model = None
            levels, first = np.unique(values, return_index=True)
            training = points[first[levels < np.inf]]
            if wait <= 0 and len(training) >= 2 * cma.population_size:
                model = RankSVM(training, cma.whitening(), hard_margin, _WIDTH)
                for _ in range(life):
                    z = cma.sample(rng)
                    cma.update(z, (-model.score(cma.decode(z))).argsort(kind="stable"))
                    if stops.step_reason():
                        break
            z = cma.sample(rng)
            new_points = cma.decode(z)
            new_values = np.asarray((yield space.fold(new_points)), dtype=float)
            order = new_values.argsort(kind="stable")
            cma.update(z, order)
            if reason := stops.reason(new_values, order):
                return reason
            wait -= 1
            if model is not None:
                error += _LEARNING_RATE * (_misordered(model.score(new_points), new_values) - error)
                life = max(0, int(_LONGEST_LIFE * (1 - error / _USELESS_ERROR)))
                wait = rest = 0 if error < _USELESS_ERROR else min(rest + 1, _LONGEST_REST)
            if new_values.max() == np.inf:
                life = 0
            points = np.concatenate([points, new_points])[-size:]
            values = np.concatenate([values, new_values])[-size:]


def _misordered(scores: Floats, values: Floats) -> float:
    """The share of unequal pairs in which the better point does not score higher."""
    better = values[:, None] < values
    pairs = np.count_nonzero(better)
    return np.count_nonzero(better & (scores[:, None] <= scores)) / pairs if pairs else 0.5
