"""The questions that a study can ask."""

from optscout.study.experiments.base import Experiment
from optscout.study.experiments.comparison import Comparison
from optscout.study.experiments.scout import ScoutTraining
from optscout.study.experiments.selector import SelectorValidation
from optscout.study.plan import Plan

EXPERIMENTS: list[type[Experiment]] = [
    Comparison,
    SelectorValidation,
    ScoutTraining,
]


def experiments(plan: Plan) -> list[Experiment]:
    """Those that a study asks for, in the order in which they are done."""
    return [kind(plan) for kind in EXPERIMENTS if kind.is_in(plan.study)]
