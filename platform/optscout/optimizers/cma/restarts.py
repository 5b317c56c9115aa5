"""BIPOP-CMA-ES: restarts that share the budget between large and small populations."""

from dataclasses import dataclass

import numpy as np

from optscout.optimizers.base import Resumable, Search, Start
from optscout.optimizers.cma.cma_es import CMAES, default_population, evolve, launch
from optscout.optimizers.cma.folding import Folding
from optscout.problems.problem import Box

_LARGE_RESTARTS = 9
_TOLERANCES = {"step_tolerance": 1e-12, "value_tolerance": 1e-12}


@dataclass(frozen=True)
class BipopCMAES(Resumable):
    """The BBOB-2009 entry, without the active update.

    After a first run that is charged to neither regime, the regime that has spent less runs next.
    The large one doubles its population each time. The small one draws a population and a step
    size at random, and may spend half of what the last large run did.
    """

    parts = (CMAES,)
    family = "evolution-strategy"
    citation = (
        "Hansen (2009). Benchmarking a BI-Population CMA-ES on the BBOB-2009 Function Testbed. "
        "GECCO Companion."
    )

    def search(self, box: Box, rng: np.random.Generator, start: Start | None = None) -> Search:
        space = Folding(box)
        default = default_population(box.dimension)
        cma, stops = launch(space, space.first_start(rng, start), default, False, **_TOLERANCES)
        yield from evolve(cma, stops, space, rng)

        large = default
        lead = last_large = 0  # Evaluations: the large regime's over the small one's, and its last.
        for _ in range(_LARGE_RESTARTS):
            while lead > 0:
                u, v = rng.random(2)
                # λ_s = ⌊λ_def (λ_large / 2λ_def)^(u²)⌋ and σ_s = 10^(−2v) σ_def
                size = int(default * (large / (2 * default)) ** (u**2))
                begin = space.random_start(rng, shrink=10 ** (-2 * v))
                cma, stops = launch(space, begin, size, False, **_TOLERANCES)
                yield from evolve(cma, stops, space, rng, budget=last_large / 2)
                lead -= cma.generation * size
            large *= 2
            cma, stops = launch(space, space.random_start(rng), large, False, **_TOLERANCES)
            yield from evolve(cma, stops, space, rng)
            last_large = cma.generation * large
            lead += last_large
        return "restart limit"
