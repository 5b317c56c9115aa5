"""s*ACM-ES: CMA-ES that runs on a ranking SVM for as many generations as the SVM has earned.

Each true generation tests the model that preceded it, and the smoothed share of misordered pairs
sets the next model's life. We depart from the paper in three ways. The SVM has a wider kernel,
half the points and a hard margin, and these are fixed instead of tuned on line. Life falls with
the square of the error's distance from uselessness. And a useless model is trained less often.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import Search, Start
from optscout.optimizers.cma.acm import best_distinct
from optscout.optimizers.cma.cma_es import CMAES, Restarting, evolve
from optscout.optimizers.cma.folding import Folding

if TYPE_CHECKING:
    from optscout.optimizers.cma.core import CMA
    from optscout.optimizers.cma.rank_svm import RankSVM
    from optscout.optimizers.cma.stops import Stops

# The first three are the authors' own, and the rest are ours.
LONGEST_LIFE = 20  # Generations on a model that makes no error.
USELESS_ERROR = 0.45  # Guessing misorders half of the pairs.
_LEARNING_RATE = 0.2  # The latest test's weight in the smoothed error.
_LONGEST_REST = 8  # True generations from one useless model to the next.
_KERNEL_WIDTH = 3.0  # In mean distances between training points, where the authors have 1.
_MOST_POINTS = 500  # Training takes time in proportion to their cube.


@dataclass(frozen=True, kw_only=True)
class SAACMES(Restarting):
    """Self-adaptive ACM-ES. No strictly increasing transformation of f changes its points.

    The parameters are those of `Restarting`.
    """

    parts = (CMAES,)
    family = "surrogate-assisted"
    citation = (
        "Loshchilov, Schoenauer and Sebag (2012). Self-Adaptive Surrogate-Assisted Covariance "
        "Matrix Adaptation Evolution Strategy. GECCO."
    )
    revision = 2

    active: bool = True
    restarts: int = 9

    def _run(
        self,
        cma: "CMA",
        stops: "Stops",
        space: Folding,
        rng: np.random.Generator,
        start: Start | None,
    ) -> Search:
        least, most = 2 * cma.population_size, self._training_size(cma.dimension)
        points, values = space.archive(start)
        if least > most:  # So large a population is meant to average over what a model would fit.
            return (yield from evolve(cma, stops, space, rng))
        error, life, rest, due = USELESS_ERROR, 0, 0, 0
        while True:
            points, values = points[-most:], values[-most:]
            model = None
            if cma.generation >= due:
                training, _ = best_distinct(points, values, most)
                if len(training) >= least:
                    model = self._train(training, cma.whitening(), rng)
                    _evolve_on(model, life, cma, stops, rng)
            z = cma.sample(rng)
            new_points = cma.decode(z)
            new_values = np.asarray((yield space.fold(new_points)), dtype=float)
            order = new_values.argsort(kind="stable")
            cma.update(z, order)
            if reason := stops.reason(new_values, order):
                return reason
            if model is not None:
                error += _LEARNING_RATE * (_misordered(model.score(new_points), new_values) - error)
                rest = 0 if error < USELESS_ERROR else min(rest + 1, _LONGEST_REST)
                due = cma.generation + rest
            # The model knows nothing of where evaluations fail, and may lead there.
            life = self._life(error) if new_values[order[-1]] < np.inf else 0
            points = np.concatenate([points, new_points])
            values = np.concatenate([values, new_values])

    def _training_size(self, dimension: int) -> int:
        """Half of the authors' 40 + 4·d^1.7."""
        return min(20 + int(2 * dimension**1.7), _MOST_POINTS)

    def _train(self, points: Floats, whitening: Floats, rng: np.random.Generator) -> "RankSVM":
        from optscout.optimizers.cma.rank_svm import RankSVM
        from optscout.optimizers.cma.rank_svm_exact import hard_margin

        return RankSVM(points, whitening, hard_margin, _KERNEL_WIDTH)

    def _life(self, error: float) -> int:
        """Without the square, a mediocre model lives long enough to lose on BBOB's f6."""
        return int(LONGEST_LIFE * max(0.0, 1 - error / USELESS_ERROR) ** 2)


def _evolve_on(
    model: "RankSVM", generations: int, cma: "CMA", stops: "Stops", rng: np.random.Generator
) -> None:
    """Advance on the model alone. Only a true generation may end the run."""
    for _ in range(generations):
        z = cma.sample(rng)
        cma.update(z, (-model.score(cma.decode(z))).argsort(kind="stable"))
        if stops.step_reason():
            return


def _misordered(scores: Floats, values: Floats) -> float:
    """The share of unequal pairs in which the better point does not score higher."""
    better = values[:, None] < values
    pairs = np.count_nonzero(better)
    return float(np.count_nonzero(better & (scores[:, None] <= scores)) / pairs) if pairs else 0.5
