"""The suites of test functions that a study can name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from optscout.problems import (
    bbob,
    coco,
    designs,
    fits,
    generated,
    mixed,
    mixtures,
    noisy,
    profiler,
    simulations,
    slides,
    textbook,
)
from optscout.problems.problem import Problem
from optscout.problems.real import constrained
from optscout.problems.real import suite as real
from optscout.problems.real.sources import COLLECTIONS


@dataclass(frozen=True)
class Suite:
    """A suite's contents.

    Attributes
    ----------
    functions : sequence of str
        Those that a study gets unless it names some.
    build : callable
        Takes a function, a dimension, an instance and a noise source.
    numbers : range, optional
        Every function, where there are too many to list.
    kin : callable, optional
        Names a function's family, then any others that it is made from. A selector that is tested
        on a family learns from none of its kin. By default, each function is its own family.
    revision : int
        Raised by any change to its values or boxes, also through a suite that it is made from, so
        that stored runs and features are redone.
    library : str, optional
        The distribution that evaluates it, whose version is stored with each result.
    dimension_of : callable, optional
        A function's dimension, where each has its own.
    families : mapping, optional
        Each function's family, where a study may pick functions by their families' traits.
    constrained : bool
        Whether its problems have constraints, which not every optimizer can take.
    plain : bool
        Whether its problems are exact values on a continuous box, and nothing more.
    """

    functions: Sequence[str]
    dimensions: Sequence[int]
    instances: range
    build: Callable[[str, int, int, np.random.Generator], Problem]
    numbers: range | None = None
    kin: Callable[[str], list[str]] | None = None
    check: Callable[[], None] = lambda: None  # Raises if a package that it needs is missing.
    revision: int = 1
    library: str | None = None
    dimension_of: Callable[[str], int] | None = None
    families: Mapping[str, real.Family] | None = None
    constrained: bool = False
    plain: bool = True


def _bbob(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return bbob.bbob(int(function), dimension, instance)


def _hard(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    plain = bbob.bbob(int(function), dimension, instance)
    return replace(plain, box=replace(plain.box, hard=True))


def _fourth_root(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    """(f − f_opt)^¼, which keeps the order of BBOB's values and spoils quadratic models."""
    plain = bbob.bbob(int(function), dimension, instance)
    optimum = plain.optimum or 0.0
    return Problem(
        lambda x: float(max(plain.function(x) - optimum, 0.0) ** 0.25),
        plain.box,
        0.0,
        lambda points: np.maximum(plain.evaluate(points) - optimum, 0.0) ** 0.25,
    )


def _slides(function: str, dimension: int, _: int, rng: np.random.Generator) -> Problem:
    return slides.slides(function, dimension, rng)


def _generated(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return generated.generated(int(function), dimension, instance)


def _fit(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return fits.fit(int(function), dimension, instance)


def _mixture(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return mixtures.mixture(int(function), dimension, instance)


def _textbook(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return textbook.textbook(function, dimension, instance)


def _real(collection: str) -> Suite:
    families = real.families(collection)
    return Suite(
        tuple(families),
        range(1, 2**31),
        real.INSTANCES,
        lambda function, _, setting, __: real.problem(collection, function, setting),
        kin=lambda function: [f"real/{families[function].name}"],
        check=partial(real.require, collection),
        revision=real.REVISION,
        library=COLLECTIONS[collection][0],
        dimension_of=partial(real.dimension, collection),
        families=families,
    )


def _noisy(collection: str) -> Suite:
    """From the standard start, with relative noise of 1% in instance 1 and of 10% in instance 2."""

    def build(function: str, _: int, instance: int, rng: np.random.Generator) -> Problem:
        exact = real.problem(collection, function, real.Setting.STANDARD_START)
        return simulations.with_noise(exact, 0.01 if instance == 1 else 0.1, rng)

    return replace(_real(collection), build=build, instances=range(1, 3), plain=False)


def _designed(
    models: Mapping[str, designs.Design],
    build: Callable[[str, int, int, np.random.Generator], Problem],
) -> Suite:
    return Suite(
        tuple(models),
        range(1, 2**31),
        range(1, 2),
        build,
        dimension_of=lambda name: len(models[name].parameters),
        families={name: real.Family(name, each.split, False) for name, each in models.items()},
        constrained=True,
        plain=False,
    )


def _coco(build: Callable[[int, int, int], Problem], dimensions: Sequence[int]) -> Suite:
    return Suite(
        _NUMBERED,
        dimensions,
        coco.INSTANCES,
        lambda function, d, instance, _: build(int(function), d, instance),
        kin=lambda n: kin("bbob", n),
        library="coco-experiment",
    )


def _profiler(name: str) -> Suite:
    _, functions, dimensions, instances = profiler.COLLECTIONS[name]
    return Suite(
        tuple(map(str, functions)),
        dimensions,
        instances,
        lambda function, d, instance, _: profiler.problem(name, int(function), d, instance),
        kin=partial(kin, "bbob") if name == "sbox" else None,
        check=partial(profiler.require, name),
        library="ioh",
        dimension_of=profiler.niching_dimension if name == "cec2013" else None,
    )


def kin(suite: str, function: str) -> list[str]:
    """See `Suite.kin`."""
    related = SUITES[suite].kin if suite in SUITES else None
    return related(function) if related else [f"{suite}/{function}"]


def _mixture_kin(function: str) -> list[str]:
    weights = mixtures.weights(int(function))
    return [f"bbob/{part}" for part in sorted(weights, key=weights.__getitem__, reverse=True)]


_THOUSAND = tuple(map(str, range(1, 1001)))
_NUMBERED = tuple(map(str, bbob.FUNCTIONS))
SUITES = {
    "bbob": Suite(_NUMBERED, bbob.DIMENSIONS, bbob.INSTANCES, _bbob, library="coco-experiment"),
    "bbob-hard": Suite(
        _NUMBERED,
        bbob.DIMENSIONS,
        bbob.INSTANCES,
        _hard,
        kin=lambda n: kin("bbob", n),
        library="coco-experiment",
    ),
    "bbob-fourth-root": Suite(
        _NUMBERED,
        bbob.DIMENSIONS,
        bbob.INSTANCES,
        _fourth_root,
        kin=lambda n: kin("bbob", n),
        library="coco-experiment",
    ),
    "bbob-noisy": Suite(
        tuple(map(str, noisy.FUNCTIONS)),
        bbob.DIMENSIONS,
        coco.INSTANCES,
        lambda function, *rest: noisy.noisy(int(function), *rest),
        kin=lambda n: kin("bbob", str(noisy.noiseless(int(n)))),
        plain=False,
        library="coco-experiment",
    ),
    "bbob-largescale": _coco(coco.largescale, coco.LARGE_DIMENSIONS),
    "bbob-boxed": _coco(coco.boxed, coco.DIMENSIONS),
    "bbob-mixint": replace(_coco(mixed.bbob_mixint, mixed.DIMENSIONS), plain=False),
    "bbob-constrained": replace(
        _coco(coco.constrained, coco.DIMENSIONS),
        functions=tuple(map(str, coco.CONSTRAINED_FUNCTIONS)),
        kin=lambda n: kin("bbob", str(coco.UNCONSTRAINED[(int(n) - 1) // 6])),
        revision=2,
        constrained=True,
        plain=False,
    ),
    "mixed-designs": Suite(
        tuple(mixed.DESIGNS),
        range(4, 8),
        mixed.INSTANCES,  # All are the same problem, with other random streams for the optimizers.
        lambda function, *_: mixed.design(function),
        dimension_of=lambda function: len(mixed.DESIGNS[function].lower),
        plain=False,
    ),
    "designs": _designed(designs.DESIGNS, lambda name, *_: designs.problem(name)),
    "simulations": _designed(
        simulations.SIMULATIONS, lambda name, _, __, rng: simulations.problem(name, rng)
    ),
    **{f"{collection}-noisy": _noisy(collection) for collection in ("more-wild", "cutest")},
    "slides": Suite(slides.FUNCTIONS, range(2, 201), range(1, 2), _slides),
    "generated": Suite(
        _THOUSAND,
        generated.DIMENSIONS,
        generated.INSTANCES,
        _generated,
        generated.FUNCTIONS,
        lambda function: [generated.family(int(function))],
    ),
    "fits": Suite(_THOUSAND, fits.DIMENSIONS, fits.INSTANCES, _fit, fits.FUNCTIONS),
    "ma-bbob": Suite(
        _THOUSAND,
        mixtures.DIMENSIONS,
        mixtures.INSTANCES,
        _mixture,
        mixtures.FUNCTIONS,
        _mixture_kin,
        partial(profiler.require, "ma-bbob"),
        library="ioh",
    ),
    "textbook": Suite(textbook.FUNCTIONS, textbook.DIMENSIONS, textbook.INSTANCES, _textbook),
    "cutest-constrained": Suite(
        tuple(constrained.families()),
        range(1, 2**31),
        range(1, 2),
        lambda function, *_: constrained.problem(function),
        check=partial(real.require, "cutest"),
        library=COLLECTIONS["cutest"][0],
        dimension_of=lambda function: len(constrained.references()[function]["x"]),
        families=constrained.families(),
        revision=2,
        constrained=True,
        plain=False,
    ),
    **{name: _profiler(name) for name in profiler.COLLECTIONS},
    **{collection: _real(collection) for collection in COLLECTIONS},
}
