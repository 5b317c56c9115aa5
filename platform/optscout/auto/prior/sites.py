"""A policy's basins as one search sees them: in its coordinates, and within its bounds."""

from dataclasses import dataclass

import numpy as np

from optscout.arrays import Floats
from optscout.auto.prior.file import Prior
from optscout.auto.view import View
from optscout.optimizers.local.axes import first_steps
from optscout.problems.problem import Box


@dataclass(frozen=True, eq=False)
class Site:
    """A `Basin`, as arrays. It is `rugged` if populations paid better than descents."""

    centre: Floats
    solutions: Floats
    curvature: Floats | None
    rugged: bool

    @staticmethod
    def joined(sites: list["Site"]) -> "Site":
        solutions = np.vstack([site.solutions for site in sites])
        return Site(np.median(solutions, axis=0), solutions, None, sites[0].rugged)

    def seen_by(self, view: View) -> "Site":
        """In a search's coordinates, with any fixed ones held."""
        space, h = view.space, self.curvature
        centre, solutions = (
            np.clip(x, space.lower, space.upper) for x in (self.centre, self.solutions)
        )
        slopes = np.where(space.log, centre, 1.0)
        h = None if h is None else (h * slopes * slopes[:, None])[np.ix_(space.free, space.free)]
        return Site(view.inward(centre), view.inward(solutions), h, self.rugged)

    def spread(self, box: Box) -> Floats:
        """Each coordinate's deviation (d,). A usual step stands in while solutions are few."""
        usual, n = first_steps(self.centre, box), len(self.solutions)
        squares = ((self.solutions - self.centre) ** 2).sum(axis=0)
        return np.asarray(np.minimum(np.sqrt((squares + usual**2 / n**2) / n), box.width / 3))

    def frame(self, box: Box) -> tuple[Floats, float] | None:
        """Steps (d, d) that reach a typical earlier solution, and by how much each should rise."""
        if self.curvature is None or not (known := self.curvature.diagonal() > 0).any():
            return None
        spread, d = self.spread(box), len(known)
        h = (self.curvature * spread * spread[:, None])[np.ix_(known, known)]
        if not np.isfinite(h).all():
            return None
        offsets = ((self.solutions - self.centre) / spread)[:, known]
        squares = np.einsum("ij,jk,ik->i", offsets, h, offsets)
        square = float(squares.mean()) or float(h.diagonal().mean())
        if not 1e-200 < square < 1e200:
            return None
        curvatures, axes = np.linalg.eigh(h / square)
        frame = np.eye(d)
        frame[np.ix_(known, known)] = axes.T / np.sqrt(np.maximum(curvatures, 1e-14))[:, None]
        return frame * spread, square / 2


def sites_of(prior: Prior) -> list[Site]:
    return [
        Site(
            np.array(basin.centre),
            np.array(basin.solutions),
            None if basin.curvature is None else np.array(basin.curvature),
            prior.opening == "population",
        )
        for basin in prior.basins
    ]
