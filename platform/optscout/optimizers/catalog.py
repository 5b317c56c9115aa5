"""The built-in optimizers by name. Importing this loads neither SciPy nor Numba."""

from collections.abc import Mapping
from inspect import signature
from typing import get_type_hints

from pydantic import TypeAdapter, ValidationError

from optscout.errors import InputError, unknown
from optscout.optimizers.adapters.derivative_free import BOBYQA, PyBADS, PyBOBYQA, Subplex
from optscout.optimizers.adapters.pycma import LQCMAES, PycmaIPOP
from optscout.optimizers.adapters.scipy import (
    COBYQA,
    SLSQP,
    DifferentialEvolution,
    DualAnnealing,
    NelderMead,
)
from optscout.optimizers.base import BuiltIn
from optscout.optimizers.cma.acm import ACMES
from optscout.optimizers.cma.cma_es import CMAES
from optscout.optimizers.cma.restarts import BipopCMAES
from optscout.optimizers.cma.saacm import SAACMES
from optscout.optimizers.local.bfgs import BFGS
from optscout.optimizers.local.line_search import LSFminbnd, LSStep
from optscout.optimizers.local.multistart import QuasiNewton, TrustRegion
from optscout.optimizers.population.l_shade import LSHADE

BUILT_INS: dict[str, type[BuiltIn]] = {
    "bfgs": BFGS,
    "ls-fminbnd": LSFminbnd,
    "ls-step": LSStep,
    "cma-es": CMAES,
    "bipop-cma-es": BipopCMAES,
    "acm-es": ACMES,
    "saacm-es": SAACMES,
    "trust-region": TrustRegion,
    "quasi-newton": QuasiNewton,
    "l-shade": LSHADE,
    "slsqp": SLSQP,
    "nelder-mead": NelderMead,
    "cobyqa": COBYQA,
    "bobyqa": BOBYQA,
    "py-bobyqa": PyBOBYQA,
    "pybads": PyBADS,
    "subplex": Subplex,
    "differential-evolution": DifferentialEvolution,
    "dual-annealing": DualAnnealing,
    "pycma": PycmaIPOP,
    "lq-cma-es": LQCMAES,
}


def build(
    name: str, options: Mapping[str, object], kinds: Mapping[str, type[BuiltIn]] = BUILT_INS
) -> BuiltIn:
    """The optimizer called `name` among `kinds`, with `options` in place of its defaults.

    Raises
    ------
    InputError
        If the name or an option is unknown, an option's type or value is wrong, or the optimizer
        needs a package that is not installed.
    """
    if name not in kinds:
        raise InputError(unknown("optimizer", name, kinds))
    kind = kinds[name]
    if not options:
        return kind()
    known = signature(kind).parameters
    types = get_type_hints(kind)
    checked = {}
    for option, value in options.items():
        if not known:
            raise InputError(f"{name} takes no options, got {option!r}")
        if option not in known:
            raise InputError(unknown(f"{name} option", option, known))
        try:
            checked[option] = TypeAdapter(types[option]).validate_python(value, strict=True)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input should", "should")
            raise InputError(f"{name} option {option!r} {reason}, got {value!r}") from None
    return kind(**checked)
