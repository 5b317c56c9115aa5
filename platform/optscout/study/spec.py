"""The study file's keys. Checks made here need nothing but the file's own text."""

import math
import re
from itertools import cycle, islice, product
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    StrictBool,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from optscout.errors import unknown
from optscout.features.catalog import BLOCKS, GROUPS, PAPER_CHEAP
from optscout.features.design import DEFAULT_DESIGN, DESIGNS
from optscout.problems.real.suite import SPLITS
from optscout.problems.suites import SUITES
from optscout.selection.probes import PROBES
from optscout.selection.settings import DEFAULT_EXPONENTS, PAPER_EXPONENTS, SVR, Settings
from optscout.study.experiments.tuning.table import Tuning
from optscout.study.fields import (
    Command,
    Count,
    Counts,
    Distinct,
    Folded,
    Functions,
    Label,
    Listed,
    Names,
    Numeric,
    Parameter,
    Positive,
    Section,
    Values,
    as_typed,
    one_of,
    refuse_repeats,
    short_for,
)

MAX_SETTINGS = 1000
OWN_SUITE = "own"

Groups = Annotated[list[Annotated[str, Folded, one_of("feature group", GROUPS)]], Listed, Distinct]
Splits = Annotated[list[Annotated[str, Folded, one_of("split", SPLITS)]], Listed, Distinct]
Exponents = Annotated[list[Annotated[StrictInt, Field(ge=-16, le=16)]], Distinct]


class SuiteProblems(Section):
    suite: Annotated[str, Folded, one_of("suite", SUITES)] = "bbob"
    functions: Functions | None = None
    dimensions: Counts | None = Field(None, validate_default=True)
    instances: Counts = [1]
    split: Splits | None = None
    rugged: StrictBool | None = None

    @field_validator("functions", "dimensions", "instances")
    @classmethod
    def _in_suite(cls, values: list[Any] | None, info: ValidationInfo) -> list[Any] | None:
        if "suite" not in info.data:
            return values
        suite, key = info.data["suite"], str(info.field_name)
        allowed = getattr(SUITES[suite], key)
        if key == "dimensions" and not (values or SUITES[suite].dimension_of):
            raise PydanticKnownError("missing")
        if key == "functions" and values:
            spelled = {name.lower(): name for name in allowed}
            values = [spelled.get(value, value) for value in values]
        numbers = SUITES[suite].numbers if key == "functions" else None
        allowed = numbers or allowed
        for value in values or ():
            if (value.isdecimal() and int(value) in numbers) if numbers else value in allowed:
                continue
            if key == "functions" and SUITES[suite].families and str(allowed[0]).isdigit():
                listed = ", ".join(sorted(map(str, allowed), key=int))
                raise ValueError(f"{suite} has no function {value}; choose from {listed}")
            if str(allowed[0]).isdigit():
                few = len(allowed) < 8 and not isinstance(allowed, range)
                use = ", ".join(map(str, allowed)) if few else f"{allowed[0]} to {allowed[-1]}"
                raise ValueError(f"{suite} has no {key[:-1]} {value}; use {use}")
            raise ValueError(unknown("function", value, map(str, allowed)))
        return values

    @model_validator(mode="after")
    def _picks_some(self) -> Self:
        if (self.split or self.rugged is not None) and not SUITES[self.suite].families:
            able = ", ".join(name for name, suite in SUITES.items() if suite.families)
            raise ValueError(f"`split` and `rugged` belong to the suites {able}")
        if not any(map(self.dimensions_of, self.names)):
            raise ValueError(f"no function of {self.suite} matches all these keys")
        return self

    @property
    def names(self) -> list[str]:
        suite = SUITES[self.suite]
        names = self.functions or list(suite.functions)
        if not (families := suite.families):
            return names
        return [
            name
            for name in names
            if families[name].split in (self.split or SPLITS)
            and self.rugged in (None, families[name].rugged)
        ]

    def dimensions_of(self, function: str) -> list[int]:
        """Where each function has its own dimension, `dimensions` only filters."""
        if (own := SUITES[self.suite].dimension_of) is None:
            return self.dimensions or []
        dimension = own(function)
        return [dimension] if dimension in (self.dimensions or [dimension]) else []


class OwnProblem(Section):
    objective: str
    label: Label | None = None
    family: Label | None = None
    bounds: list[tuple[float, float]] = Field(min_length=1)
    dimensions: Counts | None = None
    hard_bounds: bool = True
    optimum: float | None = None
    start: Annotated[list[float], Listed, Field(min_length=1)] | None = None
    relative_targets: StrictBool = False
    returns: Annotated[Literal["value", "residuals", "value-and-constraints"], Folded] = "value"
    integrality: Annotated[list[StrictBool], Listed, Field(min_length=1)] = [False]
    files: list[str] = []
    revision: Count = 1

    @field_validator("bounds", mode="before")
    @classmethod
    def _one_pair(cls, bounds: object) -> object:
        flat = isinstance(bounds, list) and bounds and isinstance(bounds[0], int | float)
        return [bounds] if flat else bounds

    @model_validator(mode="after")
    def _proper_box(self) -> Self:
        if any(low >= high for low, high in self.bounds):
            raise ValueError("each pair in `bounds` must be [lower, upper], with lower < upper")
        if len(self.bounds) > 1 and self.dimensions not in (None, [len(self.bounds)]):
            raise ValueError("`dimensions` needs one pair of `bounds` for all coordinates")
        if self.relative_targets and self.start is None:
            raise ValueError("`relative_targets` count from the value at `start`, which is missing")
        if len(self.integrality) not in (1, len(self.bounds)):
            raise ValueError("`integrality` needs a flag for each pair of `bounds`, or one for all")
        if any(self.integrality):
            if not self.hard_bounds:
                raise ValueError("`integrality` needs hard bounds")
            for whole, pair in zip(cycle(self.integrality), self.bounds):
                if whole and any(limit % 1 for limit in pair):
                    raise ValueError(f"`integrality` needs whole `bounds`, not {list(pair)}")
        if self.start:
            sizes = self.dimensions or [len(self.bounds)]
            if len(self.start) > 1 and sizes != [len(self.start)]:
                raise ValueError("`start` needs a number for each coordinate, or one for all")
            n = max(len(self.start), len(self.bounds))
            pairs = islice(zip(cycle(self.start), cycle(self.bounds)), n)
            if not all(low <= x <= high for x, (low, high) in pairs):
                raise ValueError("`start` lies outside `bounds`")
        return self

    @property
    def name(self) -> str:
        return self.label or self.objective.rpartition(":")[2]


class OptimizerEntry(Section):
    name: str
    label: Label | None = None
    options: dict[str, JsonValue] = {}
    sweep: dict[str, Values] = {}
    show_best_only: StrictBool = False
    citation: str | None = None
    tune: dict[str, Parameter] = {}
    command: Command | None = None
    budget_per_dimension: Positive | None = None
    functions: Functions | None = None
    dimensions: Counts | None = None
    instances: Counts | None = None
    files: list[str] = []
    revision: Count = 1

    @field_validator("name")
    @classmethod
    def _built_in_in_any_case(cls, name: str) -> str:
        return name.strip() if ":" in name else name.strip().lower()

    @model_validator(mode="after")
    def _proper_sweep(self) -> Self:
        if self.sweep and self.tune:
            raise ValueError("give `sweep` or `tune`, not both; `tune` takes `choices`")
        if self.show_best_only and not self.sweep:
            raise ValueError("`show_best_only` needs a `sweep`")
        if both := sorted(self.sweep.keys() & self.options.keys()):
            raise ValueError(f"{both[0]!r} is in both `options` and `sweep`")
        if (size := math.prod(map(len, self.sweep.values()))) > MAX_SETTINGS:
            raise ValueError(f"`sweep` has {size:,} settings, past the limit of {MAX_SETTINGS:,}")
        for setting in self.settings if self.sweep else ():
            if len(setting.shown) > 250 or not setting.shown.isprintable():
                raise ValueError("the values of `sweep` must fit into a label of one short line")
        return self

    @property
    def shown(self) -> str:
        return self.label or self.name.rpartition(":")[2]

    @property
    def settings(self) -> list[Self]:
        """An entry for each combination of the sweep's values, or else this one."""
        found = []
        for values in product(*self.sweep.values()) if self.sweep else ():
            chosen = dict(zip(self.sweep, values, strict=True))
            label = f"{self.shown} ({', '.join(f'{k}={as_typed(v)}' for k, v in chosen.items())})"
            changes = {"label": label, "options": self.options | chosen, "sweep": {}}
            found.append(self.model_copy(update=changes))
        return found or [self]


class DataSource(Section):
    path: str | None = None
    published: Label | None = None
    algorithms: Names | None = None
    label: Label | None = None
    citation: str | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.path is not None and self.published:
            raise ValueError("give either `path` or `published`, not both")
        if self.path is None and not self.published:
            raise ValueError(
                "`path` or `published` is required; add one to the file, or pass "
                "--set data.path=VALUE"
            )
        return self

    @property
    def origin(self) -> str:
        return self.published or self.path or ""


class OwnFeatures(Section):
    function: str
    label: Label | None = None
    files: list[str] = []
    revision: Count = 1

    @model_validator(mode="after")
    def _names_a_group(self) -> Self:
        if self.name in GROUPS or not re.fullmatch(r"[\w-]+", self.name, re.ASCII):
            raise ValueError(
                f"{self.name!r} cannot name your features; give a `label` of letters, digits, '_' "
                "and '-' that no built-in group has"
            )
        return self

    @property
    def name(self) -> str:
        return (self.label or self.function.rpartition(":")[2]).lower()


class FeatureDesign(Section):
    points_per_dimension: Count = 50
    samples: Count = 1
    groups: Groups = list(PAPER_CHEAP)
    design: Annotated[str, Folded, one_of("design", DESIGNS)] = DEFAULT_DESIGN
    blocks: Count = BLOCKS
    own: Annotated[list[Annotated[OwnFeatures, short_for("function")]], Listed] = []

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        refuse_repeats(self.names, "{!r} is listed twice; give each its own `label`")
        return self

    @property
    def names(self) -> list[str]:
        """The built-in groups, and then the user's."""
        return [*self.groups, *(own.name for own in self.own)]


class Costs(Section):
    measure: Annotated[Literal["ert", "sp1", "ecdf-area", "fixed-budget"], Folded] = "ert"
    budget_per_dimension: Positive | None = None
    imputation: Annotated[Literal["spent", "paper"], Folded] = "spent"
    portfolio_size: Count = 4
    rival_oracle: Names | None = None

    @model_validator(mode="after")
    def _has_budget(self) -> Self:
        if self.measure == "fixed-budget" and self.budget_per_dimension is None:
            raise ValueError("the measure 'fixed-budget' needs `budget_per_dimension`")
        return self


class ModelEntry(Section):
    name: str
    label: Label | None = None
    options: dict[str, JsonValue] = {}
    forward_selection: Count | None = None

    @property
    def shown(self) -> str:
        return self.label or self.name.rpartition(":")[2]


class SelectorTable(Section):
    plan: StrictBool = True
    tests: Annotated[list[Annotated[str, Folded]], Listed] = []
    probes: Annotated[list[Annotated[str, Folded, one_of("probe", PROBES)]], Listed] = [*PROBES]
    against_auto: StrictBool = True
    model: str | None = None
    options: dict[str, JsonValue] = {}
    models: Annotated[list[Annotated[ModelEntry, short_for("name")]], Listed] = []
    forward_selection: Count | None = None
    solver: Annotated[Literal["smo", "cvxopt"], Folded] = "smo"
    exponents: Exponents = list(DEFAULT_EXPONENTS)
    algorithms: Names | None = None
    portfolio_size: Count | None = None
    feature_sets: dict[Label, Annotated[list[Annotated[str, Folded]], Listed, Distinct]] = {}

    @model_validator(mode="after")
    def _one_or_several(self) -> Self:
        if self.models and (self.model not in (None, SVR) or self.options):
            raise ValueError("`models` replaces `model` and `options`; give each entry its own")
        labels = (each.shown for each in self.models)
        refuse_repeats(labels, "the model {!r} is listed twice; give each its own `label`")
        return self


class Validation(Section):
    holdouts: (
        Annotated[list[Annotated[Literal["function", "instance"], Folded]], Listed, Distinct] | None
    ) = None
    protocols: Annotated[list[Annotated[Literal["nested", "paper"], Folded]], Listed, Distinct] = [
        "nested"
    ]
    inner_folds: Annotated[int, Field(ge=2)] = Settings.inner_folds
    paper_exponents: Exponents = list(PAPER_EXPONENTS)


class Execution(Section):
    attempts: Count = 3
    unit_time_limit: Positive = 6 * 3600
    cpus: Count = 1
    gpus: Annotated[float, Field(ge=0), Numeric] = 0
    memory_gb: Annotated[float, Field(ge=0), Numeric] = 0

    @field_validator("gpus")
    @classmethod
    def _whole_or_a_share(cls, gpus: float) -> float:
        if gpus > 1 and gpus % 1:
            raise ValueError("give a whole number, or a share of one GPU")
        return gpus


class Study(Section):
    """A whole study file."""

    name: Label
    seed: Annotated[int, Field(ge=0), Numeric] = 0
    target: Positive = 1e-3
    precision: Positive | None = None
    repetitions: Count = 1
    budget_per_dimension: Positive = 1000
    problems: Annotated[list[SuiteProblems], Listed] = []
    own_problems: Annotated[list[OwnProblem], Listed] = []
    optimizers: Annotated[list[OptimizerEntry], Listed] = []
    data: Annotated[list[DataSource], Listed] = []
    features: FeatureDesign | None = None
    costs: Costs = Field(default_factory=Costs)
    selector: SelectorTable | None = None
    validation: Validation = Field(default_factory=Validation)
    tuning: Tuning = Field(default_factory=Tuning)
    execution: Execution = Field(default_factory=Execution)

    @field_validator("optimizers", mode="before")
    @classmethod
    def _bare_names(cls, entries: object) -> object:
        if not isinstance(entries, list):
            return entries
        return [{"name": entry} if isinstance(entry, str) else entry for entry in entries]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.problems or self.own_problems):
            raise ValueError("problems: the study names none")
        refuse_repeats(
            (entry.shown for entry in self.settings),
            "optimizers: {!r} is listed twice; give each its own `label`",
        )
        if self.stop_precision > self.target:
            raise ValueError("precision: runs would stop before they reach `target`")
        if self.selector:
            names = (self.features or FeatureDesign()).names
            for name, groups in self.selector.feature_sets.items():
                if extra := sorted(set(groups) - set(names)):
                    fault = f"{extra[0]} is not in features.groups"
                    if extra[0] not in GROUPS:
                        fault = unknown("feature group", extra[0], names)
                    raise ValueError(f"selector.feature_sets.{name}: {fault}")
        elif self.validation != Validation():
            raise ValueError("validation: there is no [selector] table to validate")
        return self

    @property
    def settings(self) -> list[OptimizerEntry]:
        """The optimizers that are run: `optimizers`, with every sweep spelled out."""
        return [setting for entry in self.optimizers for setting in entry.settings]

    @property
    def stop_precision(self) -> float:
        """How close to a known optimum a run ends."""
        return self.precision or min(self.target, 1e-8)

    @property
    def budgets(self) -> dict[str, float]:
        return {entry.shown: self.budget_of(entry) for entry in self.settings}

    def budget_of(self, entry: OptimizerEntry) -> float:
        """Evaluations per dimension."""
        return entry.budget_per_dimension or self.budget_per_dimension
