"""The questions that a study can ask. The study file's schema imports their tables from here."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optscout.study.experiments.base import Experiment
    from optscout.study.plan import Plan


def kinds() -> list[type["Experiment"]]:
    from optscout.study.experiments.comparison import Comparison
    from optscout.study.experiments.selector import SelectorValidation
    from optscout.study.experiments.tuning.experiment import OptimizerTuning

    return [OptimizerTuning, Comparison, SelectorValidation]


def experiments(plan: "Plan") -> list["Experiment"]:
    """Those that a study asks for, in the order in which they are done."""
    return [kind(plan) for kind in kinds() if kind.is_in(plan.study)]
