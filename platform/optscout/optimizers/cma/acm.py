"""ACM-ES: CMA-ES whose offspring are screened by a ranking SVM, so that few are evaluated."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from optscout.arrays import Floats, Ints
from optscout.errors import InputError
from optscout.optimizers.base import Search, Start
from optscout.optimizers.cma.cma_es import CMAES, Restarting
from optscout.optimizers.cma.folding import Folding

if TYPE_CHECKING:
    from optscout.optimizers.cma.core import CMA
    from optscout.optimizers.cma.rank_svm import RankSVM
    from optscout.optimizers.cma.stops import Stops

_CANDIDATES = 500  # The offspring that the slides' model screens in a generation.


@dataclass(frozen=True, kw_only=True)
class ACMES(Restarting):
    """ACM-ES. It visits the same points under any strictly increasing transformation of f.

    Parameters
    ----------
    evaluated_share : float
        λ′/λ, the share of each population that is evaluated; rounded down, and at least 2 points.
    training_factor : float
        The SVM learns from the best ⌊training_factor·√d⌋ points so far.
    screening : bool
        Whether the SVM picks each population out of 500 candidates. That is greedy: it pays on
        unimodal functions, and leads into local optima on others.
    screening_spread, evaluation_spread : float
        The selection pressure: how far down the SVM's ranking, as a share of it, points are drawn
        for the population and for evaluation. The slides call these variances. Read as standard
        deviations, they match the slides' counts better.

    The other parameters are those of `Restarting`.
    """

    parts = (CMAES,)
    family = "surrogate-assisted"
    citation = (
        "Loshchilov, Schoenauer and Sebag (2010). Comparison-Based Optimizers Need "
        "Comparison-Based Surrogates. PPSN XI."
    )

    restarts: int = 9
    evaluated_share: float = 1 / 3
    training_factor: float = 70.0
    screening: bool = True
    screening_spread: float = 0.4
    evaluation_spread: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.evaluated_share <= 1:
            raise InputError(f"evaluated_share must lie in (0, 1], not {self.evaluated_share!r}")
        if not 2 <= self.training_factor <= 500:
            raise InputError(f"training_factor must lie in [2, 500], not {self.training_factor!r}")
        for name in ("screening_spread", "evaluation_spread"):
            if not 0.05 <= getattr(self, name) <= 100:
                raise InputError(f"{name} must lie in [0.05, 100], not {getattr(self, name)!r}")

    def _run(
        self,
        cma: "CMA",
        stops: "Stops",
        space: Folding,
        rng: np.random.Generator,
        start: Start | None,
    ) -> Search:
        lam = cma.population_size
        lam_prime = max(2, int(self.evaluated_share * lam + 1e-9))
        training_size = int(self.training_factor * math.sqrt(cma.dimension))
        candidates = max(_CANDIDATES, 2 * lam) if self.screening else lam
        points, values = best_distinct(*space.archive(start), training_size)
        failing = False  # The model knows nothing of where evaluations fail, and may lead there.
        while True:
            if failing or len(values) < training_size:
                z, evaluated = cma.sample(rng), np.arange(lam)
            else:
                model = train(points, cma.whitening(), rng)
                z = cma.sample(rng, candidates)
                ranking = np.argsort(-model.score(cma.decode(z)), kind="stable")
                z = z[ranking[_draw_ranks(rng, candidates, lam, self.screening_spread)]]
                evaluated = _draw_ranks(rng, lam, lam_prime, self.evaluation_spread)
            new_points = cma.decode(z[evaluated])
            new_values = np.asarray((yield space.fold(new_points)), dtype=float)
            true_order = new_values.argsort(kind="stable")
            cma.update(z, _merge(lam, evaluated, true_order))
            if reason := stops.reason(new_values, true_order):
                return reason
            failing = new_values.max() == np.inf
            points, values = best_distinct(
                np.vstack([points, new_points]), np.append(values, new_values), training_size
            )


def train(points: Floats, whitening: Floats, rng: np.random.Generator) -> "RankSVM":
    """The slides' model of points (n, d), best first: 50000√d steps from near the upper bounds."""
    from optscout.optimizers.cma.rank_svm import RankSVM, coordinate_ascent

    n, d = points.shape
    cost = 1e6 * np.arange(n - 1, 0, -1.0) ** 2  # C_i = 10⁶ (n − i)²: the best pairs matter most.
    alpha = cost * rng.uniform(0.95, 1, n - 1)
    sweeps = math.ceil(50_000 * math.sqrt(d) / (n - 1))
    return RankSVM(points, whitening, lambda Q: coordinate_ascent(Q, cost, alpha, sweeps))


def _merge(total: int, evaluated: Ints, true_order: Ints) -> Ints:
    """Order a population, given in the model's order, of which only `evaluated` have true values.

    The slides leave this step out. Here the true ranks are interpolated along the model's order,
    and points that it put behind every evaluated one stay last. So true values decide even when the
    model is wrong. If they only permuted the evaluated points' places, Rastrigin would go unsolved.
    """
    ranks = np.interp(np.arange(total), evaluated, true_order.argsort(), right=np.inf)
    return ranks.argsort(kind="stable")


def best_distinct(points: Floats, values: Floats, count: int) -> tuple[Floats, Floats]:
    """The best points, in order. Ties and failures have no order to teach, so they are left out."""
    levels, first = np.unique(values, return_index=True)
    kept = first[levels < np.inf][:count]
    return points[kept], values[kept]


def _draw_ranks(rng: np.random.Generator, total: int, count: int, spread: float) -> Ints:
    """Rank 0 and `count` − 1 distinct others, ascending, with half-normal odds.

    Taking the first arrivals of exponential clocks equals redrawing until a rank is new.
    """
    odds = np.exp(-0.5 * ((np.arange(total) + 0.5) / (spread * total)) ** 2)
    arrivals = rng.standard_exponential(total) / odds
    arrivals[0] = -1
    return np.sort(arrivals.argpartition(count - 1)[:count])
