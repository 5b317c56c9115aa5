"""The feature groups, under flacco's names, and what each may cost. Quick to import."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral

from optscout.errors import InputError, unknown

# Three groups visit every pair of points, so their time grows with the square of the sample.
MAX_POINTS = 100_000
MAX_DIMENSION = 200

CONVEXITY_PAIRS = 1000
SEARCHES_PER_DIMENSION = 50
SEARCH_ITERATIONS = 100
LINE_SEARCH_TRIALS = 20
CURVATURE_POINTS_PER_DIMENSION = 100
RICHARDSON_STEPS = 4
GRADIENT_STEPS_PER_DIMENSION = 100
HILL_CLIMBS = 100
SOBOL_POINTS = 1024

BLOCKS = 3  # Cells along each coordinate: the fewest for which every group is defined.
MAX_BLOCKS = 1_000_000


@dataclass(frozen=True)
class Group:
    """Features that are computed together.

    Attributes
    ----------
    module : str
        The module of this package whose `analyse` computes them.
    revision : int
        Raised whenever their values change, so that stored ones are computed again.
    by_position : bool
        Whether the group draws rows, or breaks ties, by their position in the sample.
    max_cells : int, optional
        The largest grid, for a group that visits empty cells too.
    """

    module: str
    revision: int
    _most_evaluations: Callable[[int, int], int] | None = None
    by_position: bool = False
    max_cells: int | None = None

    @property
    def needs_function(self) -> bool:
        return self._most_evaluations is not None

    def version(self, own_problems: bool) -> str:
        """The revision, and that of reading rounded values, which no suite's functions return."""
        return f"{self.revision}.1" if own_problems and self.needs_function else str(self.revision)

    def most_evaluations(self, n: int, d: int) -> int:
        """The most that the group spends beyond a sample of n points in d dimensions."""
        return self._most_evaluations(n, d) if self._most_evaluations else 0


def _local_evaluations(n: int, d: int) -> int:
    return min(n, SEARCHES_PER_DIMENSION * d) * _per_search(d)


def _per_search(d: int) -> int:
    start_and_centre = 2
    return start_and_centre + SEARCH_ITERATIONS * (d + LINE_SEARCH_TRIALS)


def walk_length(d: int) -> int:
    """pflacco's 100d² points, up to a limit: every pair of them is visited."""
    return min(100 * d * d, 10_000)


def _curvature_evaluations(n: int, d: int) -> int:
    return min(n, CURVATURE_POINTS_PER_DIMENSION * d) * (1 + RICHARDSON_STEPS * d * (d + 1))


GROUPS: dict[str, Group] = {
    "ela_distr": Group("distribution", 1),
    "ela_level": Group("level_set", 1, by_position=True),
    "ela_meta": Group("meta_model", 1),
    "ela_conv": Group("convexity", 1, lambda n, d: CONVEXITY_PAIRS, by_position=True),
    "ela_local": Group("local_search", 1, _local_evaluations, by_position=True),
    "ela_curv": Group("curvature", 1, _curvature_evaluations, by_position=True),
    "nbc": Group("nearest_better", 1, by_position=True),
    "disp": Group("dispersion", 1),
    "ic": Group("information", 1),
    "pca": Group("components", 1),
    "basic": Group("basic", 1),
    "limo": Group("cell_models", 1),
    "cm_angle": Group("cell_angle", 1, by_position=True),
    "cm_conv": Group("cell_convexity", 1, by_position=True, max_cells=100_000),
    "cm_grad": Group("cell_gradient", 1, by_position=True),
    # Its memory can grow with the square of the cells.
    "gcm": Group("cell_mapping", 1, by_position=True, max_cells=4_000),
    "fitness_distance": Group("fitness_distance", 1),
    "length_scale": Group("length_scale", 1, lambda n, d: walk_length(d)),
    "gradient": Group("gradient", 1, lambda n, d: 1 + GRADIENT_STEPS_PER_DIMENSION * d),
    "hill_climbing": Group("hill_climbing", 1, lambda n, d: HILL_CLIMBS * _per_search(d)),
    "fla_metric": Group("sensitivity", 1, lambda n, d: SOBOL_POINTS * (d + 2)),
}

CHEAP = ("ela_distr", "ela_level", "ela_meta", "nbc", "disp", "ic", "pca")
# Table 1 of Bischl, Mersmann, Trautmann and Preuss (2012).
PAPER_CHEAP = ("ela_distr", "ela_level", "ela_meta")


def check_groups(groups: str | Iterable[str]) -> tuple[str, ...]:
    """The names without repeats, in the order given. Unknown ones are refused."""
    names = (groups,) if isinstance(groups, str) else tuple(dict.fromkeys(groups))
    if not names:
        raise InputError(f"no feature group was named; choose from {', '.join(GROUPS)}")
    for name in names:
        if name not in GROUPS:
            raise InputError(unknown("feature group", str(name), GROUPS))
    return names


def check_grid(groups: Iterable[str], blocks: int, d: int) -> None:
    """Refuse a grid in d dimensions that one of the groups could not hold."""
    if isinstance(blocks, bool) or not (isinstance(blocks, Integral) and 1 <= blocks <= MAX_BLOCKS):
        raise InputError(f"blocks must be a whole number from 1 to {MAX_BLOCKS:,}, not {blocks!r}")
    for name in groups:
        if (most := GROUPS[name].max_cells) and int(blocks) ** d > most:
            raise InputError(
                f"{name} holds at most {most:,} cells, and {blocks} blocks in {d} dimensions make "
                f"{blocks}^{d}; lower `blocks`, or leave the group out"
            )
