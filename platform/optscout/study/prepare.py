"""From a study file to a plan: all the checks that need code or data, made before any work."""

import inspect
import re
from collections.abc import Iterable, Mapping
from typing import Any

from optscout.catalog import KINDS, build
from optscout.errors import InputError, blaming
from optscout.features.catalog import MAX_DIMENSION, MAX_POINTS, check_grid
from optscout.optimizers.base import BuiltIn
from optscout.problems.suites import SUITES
from optscout.study.experiments import experiments
from optscout.study.experiments.base import Coverage
from optscout.study.experiments.tuning.table import HELD_OUT_RUNS
from optscout.study.fields import MAX_UNITS
from optscout.study.loading import IN_MEMORY, StudyFile
from optscout.study.own_code import OwnCode
from optscout.study.own_code.files import gather
from optscout.study.own_code.program import ProgramCode
from optscout.study.plan import Plan
from optscout.study.revisions import of_instance, of_suites, resting_on
from optscout.study.spec import OptimizerEntry, Study
from optscout.study.units.problem import ProblemId
from optscout.workspace.secrets import holds_credentials, masked

MAX_BUDGET_PER_DIMENSION = 1e12


def prepare(file: StudyFile) -> tuple[Plan, dict[str, bytes]]:
    """Check a study, and return its plan and the outside data to store with it, by file name."""
    study = file.study
    _check_size(study)
    _refuse_credentials(study.model_dump(mode="json"), "")
    for i, problems in enumerate(study.problems):
        with blaming(f"problems.{i}"):
            SUITES[problems.suite].check()
    revisions, code = _revisions(file)
    plan = Plan(study, file.text, revisions, code)
    for entry in study.optimizers:
        if masked(entry.options) != entry.options:
            revisions |= {f"options:{each.shown}": plan.digest_of(each) for each in entry.settings}
    if len({str(problem) for problem in plan.all_problems}) < len(plan.all_problems):
        raise InputError("problems: two tables name the same problem")
    if not plan.split and "tuning" in study.model_fields_set:
        raise InputError("tuning: no optimizer has parameters to `tune`")
    if plan.split and "repetitions" not in study.model_fields_set:
        plan = plan.with_repetitions(-(-HELD_OUT_RUNS // len(plan.problems)))

    coverage: Coverage = {}
    for i, entry in enumerate(study.optimizers):
        own = list(plan.problems_of(entry))
        covered = {(p.suite, p.function, p.dimension) for p in own}
        coverage |= {setting.shown: covered for setting in entry.settings}
        if not covered:
            raise InputError(
                f"optimizers.{i}: its functions, dimensions and instances match no "
                f"{'held-out ' * bool(plan.split)}problem"
            )
        with blaming(f"optimizers.{i}"):
            _check_suites(plan, entry.settings[0], own)
    imports = {}
    for i, source in enumerate(study.data):
        from optscout.study.imports import import_source

        with blaming(f"data.{i}"):
            imported = import_source(source, file.folder, plan)
            if shared := sorted(coverage.keys() & imported.coverage.keys()):
                raise InputError(f"the name {shared[0]!r} is taken; give one of them a `label`")
        coverage |= imported.coverage
        revisions[f"data:{i}"] = imported.name
        imports[imported.name] = imported.content

    for experiment in experiments(plan):
        experiment.check(coverage)
        revisions |= experiment.revisions()
    return plan, imports


def _refuse_credentials(value: object, place: str) -> None:
    """An optimizer's options are stored masked. All else is needed as it is, and is shown."""
    if isinstance(value, str) and holds_credentials(value):
        raise InputError(
            f"{place[1:]}: this URI holds credentials, which results would show; have your code "
            "read them from the environment"
        )
    if isinstance(value, dict | list) and not re.fullmatch(r"\.optimizers\.\d+\.options", place):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_credentials(item, f"{place}.{key}")


def _check_suites(plan: Plan, entry: OptimizerEntry, problems: Iterable[ProblemId]) -> None:
    """Users' own callables are trusted to read `objective.constraint`."""
    for suite in sorted({p.function if p.own else p.suite for p in problems if p.constrained}):
        code = plan.code.get(f"optimizer:{entry.shown}")
        optimizer = inspect.unwrap(code.load()) if code else build(entry.name, entry.options)
        if isinstance(optimizer, BuiltIn) and not optimizer.takes_constraints:
            able = ", ".join(name for name, kind in KINDS.items() if kind.takes_constraints)
            raise InputError(
                f"{entry.shown} cannot take the constraints of {suite}; use {able}, or your own "
                "optimizer that calls objective.constraint(x)"
            )


def _check_size(study: Study) -> None:
    sizes = [(p, p.dimensions_of(name)) for p in study.problems for name in p.names]
    problems = sum(len(each) * len(p.instances) for p, each in sizes)
    problems += sum(len(own.dimensions or [0]) for own in study.own_problems)
    samples = study.features.samples if study.features else 0
    units = problems * max(1, len(study.settings) * study.repetitions + samples)
    if units > MAX_UNITS:
        raise InputError(
            f"problems × optimizers × repetitions: {units:,} units, past the limit of "
            f"{MAX_UNITS:,}; split the study"
        )
    if any(study.budget_of(entry) > MAX_BUDGET_PER_DIMENSION for entry in study.optimizers):
        raise InputError(f"budget_per_dimension: the limit is {MAX_BUDGET_PER_DIMENSION:g}")
    dimensions = [d for _, each in sizes for d in each]
    dimensions += [d for own in study.own_problems for d in own.dimensions or [len(own.bounds)]]
    if study.features:
        if max(dimensions) > MAX_DIMENSION:
            raise InputError(
                f"features: the limit is {MAX_DIMENSION} dimensions, not {max(dimensions):,}"
            )
        with blaming("features"):
            check_grid(study.features.groups, study.features.blocks, max(dimensions))
        for points in (study.features.points_per_dimension * d for d in dimensions):
            if not 3 <= points <= MAX_POINTS:
                raise InputError(
                    f"features.points_per_dimension: a sample needs 3 to {MAX_POINTS:,} points, "
                    f"not {points:,}"
                )


def _revisions(file: StudyFile) -> tuple[dict[str, str], dict[str, OwnCode]]:
    study = file.study
    revisions = of_suites(study)
    code: dict[str, OwnCode] = {}
    settings = [(i, each) for i, entry in enumerate(study.optimizers) for each in entry.settings]
    for i, entry in settings:
        name = f"optimizer:{entry.shown}"
        with blaming(f"optimizers.{i}"):
            if entry.command:
                code[name] = ProgramCode.gather(entry.command, file.folder, entry.files)
                optimizer, version = None, code[name].revision
            elif ":" in entry.name or entry.name.endswith(".py"):
                code[name] = _code(file, f"optimizers.{i}", entry.name, entry.files)
                optimizer = _load(code[name], entry.name, ["objective", "rng"], entry.options)
                version = code[name].revision + of_instance(optimizer)
            else:
                optimizer = build(entry.name, entry.options)
                version = str(optimizer.revision)
        revisions[name] = _joined(version, entry.revision) + resting_on(optimizer)
    for i, own in enumerate(study.own_problems):
        name = f"problem:{own.name}"
        with blaming(f"own_problems.{i}"):
            if name in code:
                raise InputError(f"{own.name!r} is listed twice; give each its own `label`")
            code[name] = _code(file, f"own_problems.{i}", own.objective, own.files)
            _load(code[name], own.objective, ["x"], {})
        revisions[name] = _joined(code[name].revision, own.revision)
    for i, group in enumerate(study.features.own if study.features else ()):
        name, place = f"features:{group.name}", f"features.own.{i}"
        with blaming(place):
            code[name] = _code(file, place, group.function, group.files)
            _load(code[name], group.function, ["X", "y"], {})
        revisions[name] = _joined(code[name].revision, group.revision)
    return revisions, code


def _code(file: StudyFile, place: str, address: str, data: list[str]) -> OwnCode:
    if place not in file.functions:
        if address.startswith(IN_MEMORY):
            raise InputError(f"{address} was a function in memory; pass it to optscout.run again")
        return gather(address, file.folder, data)
    from optscout.study.own_code.functions import capture

    return capture(file.functions[place], address.rpartition(":")[2], data)


def _joined(version: str, declared: int) -> str:
    base, plus, rest = version.partition("+")
    return f"{base}.{declared}{plus}{rest}"


def _load(code: OwnCode, address: str, arguments: list[str], options: Mapping[str, object]) -> Any:
    """The user's callable, if it takes these arguments."""
    try:
        function = code.load()
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {address}: {type(error).__name__}: {error}") from error
    try:
        inspect.signature(function).bind(*arguments, **options)
    except ValueError:
        pass  # Compiled functions may not reveal their signature.
    except TypeError as error:
        name = address.rpartition(":")[2]
        call = ", ".join([*arguments, *(f"{option}=..." for option in options)])
        raise InputError(f"cannot be called as {name}({call}): {error}") from error
    return inspect.unwrap(function)
