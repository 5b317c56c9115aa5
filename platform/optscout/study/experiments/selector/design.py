"""What a study's [selector] table asks for, apart from any data."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from optscout.features.catalog import GROUPS, MAX_DIMENSION
from optscout.problems.suites import kin
from optscout.selection.probes import Step
from optscout.selection.selector import Code, Member
from optscout.selection.settings import FOREST, SVR, Contender, Holdout, Protocol, Settings
from optscout.study.own_code import OwnCode
from optscout.study.plan import Plan
from optscout.study.spec import FeatureDesign, OptimizerEntry, SelectorTable, Study
from optscout.study.units.problem import ProblemId
from optscout.workspace.secrets import masked

PLAN = "plan"  # Among the revisions of a study that trains one.
HOLDOUTS: list[Holdout] = ["function", "instance"]
FEWEST = 3  # Families, or members of one, from which they can be held out.
INSTANCE_FOLDS = 5

_SMALL_SAMPLE = 10  # Points per dimension.
_MOST_SAMPLED = 40  # Dimensions, up to which a plan considers samples without being asked to.


@dataclass(frozen=True)
class Recipe:
    """How to train and validate one selector. Without `algorithms`, it picks among all."""

    feature_set: str
    groups: tuple[str, ...]
    algorithms: tuple[str, ...] | None
    settings: Settings
    plan: bool = False

    def to_record(self) -> dict[str, Any]:
        return asdict(self) | {"settings": self.settings.to_record()}

    def singly(self) -> dict[str, "Recipe"]:
        """If it takes the best of several models, a recipe for each on its own, by label."""
        models = self.settings.singly()
        return {label: replace(self, settings=each) for label, each in models.items()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        algorithms = record["algorithms"] and tuple(record["algorithms"])
        settings, plan = Settings.from_record(record["settings"]), record.get("plan", False)
        return cls(record["feature_set"], tuple(record["groups"]), algorithms, settings, plan)


def table(study: Study) -> SelectorTable:
    assert study.selector is not None
    return study.selector


def why_one_pick(study: Study) -> str:
    """Why a study's selector is a single pick from a sample. Empty if it is a whole plan."""
    run, named = {entry.shown for entry in study.settings}, table(study).algorithms
    if not table(study).plan:
        return "selector.plan is false"
    if study.data and not (named and run.issuperset(named)):
        return "imported optimizers cannot be run"
    models = [table(study).model or "", *(each.name for each in table(study).models)]
    if any(":" in name and not name.startswith("sklearn.") for name in models):
        return "a plan's model must be saved, and only scikit-learn's own can be"
    if study.costs.measure != "ert":
        return f"a plan is scored by its ERT, and the measure is {study.costs.measure}"
    return "" if "nested" in study.validation.protocols else "the paper's protocol has one pick"


def compares_picks(study: Study) -> bool:
    """Whether single picks are validated beside a plan."""
    selector = table(study)
    asked = "paper" in study.validation.protocols or selector.models or selector.forward_selection
    return bool(asked and study.features)


def one_pick_recipes(plan: Plan) -> list[Recipe]:
    """Every validation of a single pick that the study asks for, the most demanding first."""
    study = plan.study
    return [
        recipe(study, holdout, protocol, name)
        for protocol in sorted(study.validation.protocols)  # Nested before paper.
        for holdout in sorted(study.validation.holdouts or HOLDOUTS[:1])
        for name in feature_sets(study)
        if PLAN not in plan.revisions or compares_picks(study)
    ]


def recipe(
    study: Study, holdout: Holdout, protocol: Protocol, features: str = "", *, plan: bool = False
) -> Recipe:
    selector, validation, sets = table(study), study.validation, feature_sets(study)
    most, features = selector.forward_selection, features or next(iter(sets))
    models = tuple(
        Contender(each.shown, each.name, each.options, each.forward_selection or most)
        for each in selector.models
    )
    settings = Settings(
        holdout=holdout,
        protocol=protocol,
        model=selector.model or (FOREST if plan else SVR),
        model_options=selector.options,
        solver=selector.solver,
        exponents=tuple(validation.paper_exponents if protocol == "paper" else selector.exponents),
        inner_folds=validation.inner_folds,
        portfolio_size=selector.portfolio_size,
        seed=study.seed,
        forward_selection=None if models else most,
        models=models,
    )
    if len(models) == 1:
        (settings,) = settings.singly().values()
    algorithms = tuple(selector.algorithms) if selector.algorithms else None
    return Recipe(features, tuple(sets[features]), algorithms, settings, plan)


def feature_sets(study: Study) -> dict[str, list[str]]:
    return table(study).feature_sets or {"all": (study.features or FeatureDesign()).names}


def steps(study: Study) -> list[Step]:
    """All that a plan may pay for: the probes, and each set of groups on two sizes of sample."""
    selector, asked = table(study), study.features or FeatureDesign()
    found = [Step(name) for name in dict.fromkeys(selector.probes)]
    dear = [name for name in asked.groups if GROUPS[name].needs_function]
    cheap = [name for name in asked.names if name not in dear]
    sets = selector.feature_sets or {"sample": cheap} | {name: [*cheap, name] for name in dear}
    sizes = {asked.points_per_dimension, min(asked.points_per_dimension, _SMALL_SAMPLE)}
    for name, groups in sets.items():
        for points in sorted(sizes if set(dear).isdisjoint(groups) else [max(sizes)]):
            label = f"{name}-{points}d"
            found.append(
                Step(label, points, tuple(groups), asked.design, asked.blocks, f"{label}.")
            )
    return [step for step in found if step.groups or not step.points]


def affordable_steps(plan: Plan) -> list[Step]:
    d = max(problem.dimension for problem in plan.problems)
    most = MAX_DIMENSION if plan.study.features else _MOST_SAMPLED
    fits = (s for s in steps(plan.study) if s.points < budget(plan.study))
    return [step for step in fits if d <= most or not step.points]


def candidates(study: Study) -> list[OptimizerEntry]:
    named = study.selector and study.selector.algorithms
    return [entry for entry in study.settings if not named or entry.shown in named]


def budget(study: Study) -> float:
    """A plan's evaluations per dimension."""
    return max(map(study.budget_of, candidates(study)))


def optimizers(study: Study) -> dict[str, Member]:
    """As a selector's file names them, and so without credentials."""
    most = max(map(study.budget_of, candidates(study)), default=0)
    return {
        entry.shown: Member(entry.name, masked(entry.options), own if own < most else None)
        for entry in study.settings
        for own in [study.budget_of(entry)]
    }


def own_code(study: Study, code: Mapping[str, OwnCode]) -> Code:
    """The user's optimizers and features, as a selector takes them."""

    def afresh(code: OwnCode, options: Mapping[str, Any]) -> Callable[..., Any]:
        return lambda *given, **_: code.load(fresh=True)(*given, **deepcopy(options))

    options = {f"optimizer:{entry.shown}": entry.options for entry in study.settings}
    return {
        name.partition(":")[2]: afresh(each, options.get(name, {}))
        for name, each in code.items()
        if name.startswith(("optimizer:", "features:"))
    }


def kin_of(problem: ProblemId) -> list[str]:
    """Its family, then any others that it is made from."""
    if problem.own and problem.own.family:
        return [f"family/{problem.own.family}"]
    return kin(problem.suite, problem.function)


def members(problems: Iterable[ProblemId]) -> dict[str, int]:
    """By a problem's name, which member of its family it is: its instance, or else its function."""
    problems = list(problems)
    instances: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    functions: defaultdict[str, dict[tuple[str, str], int]] = defaultdict(dict)
    for p in problems:
        instances[p.suite, p.function].add(p.instance)
        family = functions[kin_of(p)[0]]
        family.setdefault((p.suite, p.function), len(family))
    return {
        str(p): p.instance
        if len(instances[p.suite, p.function]) > 1
        else functions[kin_of(p)[0]][p.suite, p.function]
        for p in problems
    }


def function_label(plan: Plan) -> Callable[[str, str], str]:
    """A function is "f3" in a study of BBOB alone, and otherwise "suite/function"."""
    only_bbob = {problem.suite for problem in plan.problems} == {"bbob"}
    return lambda suite, function: f"f{function}" if only_bbob else f"{suite}/{function}"
