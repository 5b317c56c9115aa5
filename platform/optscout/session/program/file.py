"""The TOML file that names a program, its parameters and the search's settings."""

import math
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from joblib import cpu_count
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from scipy.optimize import LinearConstraint

from optscout.errors import InputError, blaming, unknown
from optscout.session.program.reading import columns, number

_LARGEST_FILE = 1_000_000  # Bytes.
_DECIMAL_COMMA = re.compile(r"\b0,\d|\d,(?!\d{3}\b)\d")  # One that cannot separate thousands.


def _has_one_group(given: str) -> str:
    try:
        if re.compile(given).groups != 1:
            raise ValueError("it needs one pair of parentheses, round the value")
    except re.error as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    return given


def _is_inside(given: str) -> str:
    if Path(name := os.path.normpath(given)).parts[:1] in ((), (os.sep,), (os.pardir,)):
        raise ValueError("it must lie within the run's folder, or all runs would share it")
    return name


def _of_kind(kinds: tuple[type, ...], words: str) -> AfterValidator:
    def check(given: object) -> object:
        if type(given) not in kinds:
            raise ValueError(f"should be {words}")
        return given

    return AfterValidator(check)


Pattern = Annotated[str, AfterValidator(_has_one_group)]
Inside = Annotated[str, AfterValidator(_is_inside)]
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
Number = Annotated[Any, _of_kind((int, float), "a number")]  # A whole one stays whole.
Choice = Annotated[Any, _of_kind((int, float, str, bool), "text, a number, true or false")]


class _Table(BaseModel):
    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """As in a study file, keys may be in any letter case."""
        if not isinstance(given, dict):
            return given
        folded = {key.lower(): value for key, value in given.items()}
        if len(folded) < len(given):
            raise ValueError("a key is given twice, in different letter case")
        for key in folded.keys() - cls.model_fields.keys():
            raise ValueError(unknown("key", key, cls.model_fields))
        return folded


class Parameter(_Table):
    bounds: Pair | None = None
    values: Annotated[list[Number], Field(min_length=1)] | None = None
    choices: Annotated[list[Choice], Field(min_length=1)] | None = None
    integer: bool = False
    log: bool = False
    start: Choice | None = None
    step: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, given: Any) -> Any:
        return {"bounds": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if [self.bounds, self.values, self.choices].count(None) != 2:
            raise ValueError("give one of bounds, values and choices")
        if not self.choices and isinstance(self.start, str | bool):
            raise ValueError("start should be a number")
        return self

    def examples(self) -> list[Any]:
        """Values of each type that it takes."""
        return self.values or self.choices or [1 if self.integer else 1.0]


class Output(_Table):
    file: Inside | None = None
    pattern: Pattern | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_pattern(cls, given: Any) -> Any:
        return {"pattern": given} if isinstance(given, str) else given


class Constraint(_Table):
    """The sum of parameters, each times its coefficient, lies within the bounds."""

    coefficients: Annotated[dict[str, float], Field(min_length=1)]
    bounds: Pair


class ProgramFile(_Table):
    command: Annotated[list[Annotated[str, Field(pattern=r"^[^\x00]*$")]], Field(min_length=1)]
    parameters: Annotated[dict[str, Parameter], Field(min_length=1)]
    templates: dict[Inside, str] = {}
    pattern: Pattern | None = None
    outputs: dict[str, Output] = {}
    timeout: Annotated[float, Field(gt=0, le=1e9)] | None = None
    watch: list[str] = []
    keep_all: bool = False
    # The rest are keywords of `minimize`.
    budget: float | None = None
    objective: str | None = None
    limits: dict[str, Pair] = {}
    constraints: list[Constraint] = []
    context: dict[str, Number] = {}
    seeded: bool | None = None
    residuals: bool = False
    noisy: bool = False
    workers: Annotated[int, Field(ge=1, le=1000)] = 1
    asynchronous: bool = False
    batch_size: int | None = None
    journal: str | None = None
    data: str | None = None
    method: str = "auto"
    policy: str | None = None
    seed: int | None = None
    target: float | None = None
    time_limit: float | None = None
    tol: float | None = None
    mlflow: str | None = None

    @field_validator("command", mode="before")
    @classmethod
    def _is_split(cls, given: object) -> object:
        if isinstance(given, str):
            raise ValueError('no shell reads it, so write a list: ["./simulate", "--x={x}"]')
        return given

    @field_validator("templates", mode="before")
    @classmethod
    def _by_target(cls, given: Any) -> Any:
        """A listed template keeps its name. TOML reads an unquoted `input.dat` as two keys."""
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            return {name: name for name in given}
        if not isinstance(given, dict):
            raise ValueError('write a list of files, or a table: { "input.dat" = "input.tmpl" }')
        flat = {name: source for name, source in given.items() if not isinstance(source, dict)}
        for name in given.keys() - flat.keys():
            flat |= {
                f"{name}.{rest}": source for rest, source in cls._by_target(given[name]).items()
            }
        return flat

    @field_validator("workers", mode="before")
    @classmethod
    def _all_cpus(cls, given: object) -> object:
        return cpu_count() if given == -1 else given

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.objective is None and len(self.outputs) == 1 and not self.limits:
            (self.objective,) = self.outputs
        if self.objective is None and (self.outputs or self.limits):
            raise ValueError("objective must name the output to minimise")
        if self.objective is not None and self.pattern is not None:
            raise ValueError(f"with an objective, pattern belongs in outputs.{self.objective}")
        for name in [self.objective, *self.limits] if self.outputs else ():
            if name not in self.outputs:
                raise ValueError(unknown("output", str(name), self.outputs) + " (or list it)")
        for name in self.parameters.keys() & {*self.context, *["seed"] * bool(self.seeded)}:
            raise ValueError(f"{{{name}}} would stand for two things; rename the parameter")
        for constraint in self.constraints:
            for name in constraint.coefficients.keys() - self.parameters.keys():
                raise ValueError(f"constraints: {unknown('parameter', name, self.parameters)}")
        return self

    def wanted(self) -> dict[str, Output]:
        """Where each output is found. Without an objective, there is one, called "value"."""
        if self.objective is None:
            return {"value": Output(pattern=self.pattern)}
        return self.outputs or dict.fromkeys([self.objective, *self.limits], Output())

    def keywords(self, folder: Path) -> dict[str, Any]:
        """The arguments of `minimize`, but for `fun`, `seeded` and `journal`."""
        own = {"command", "parameters", "templates", "pattern", "outputs", "timeout", "watch"}
        keywords = self.model_dump(
            exclude=own | {"keep_all", "seeded", "journal"}, exclude_defaults=True
        )
        keywords["bounds"] = {
            name: parameter.model_dump(exclude_defaults=True)
            for name, parameter in self.parameters.items()
        }
        keywords["constraints"] = [
            LinearConstraint([each.coefficients.get(n, 0) for n in self.parameters], *each.bounds)
            for each in self.constraints
        ]
        if self.policy:
            keywords["policy"] = folder / self.policy
        if self.method.endswith(".npz"):
            from optscout.selection.storage import load_selector

            keywords["method"] = load_selector(folder / self.method)
        elif ".py:" in self.method:
            keywords["method"] = str(folder / self.method)
        if self.data:
            with blaming(f"data: {self.data}"):
                keywords["data"] = self._earlier(folder / self.data)
        return keywords

    def _earlier(self, path: Path) -> tuple[list[dict[str, Any]], list[Any]]:
        """A table with a column for each parameter and output. An empty cell is a failure."""
        if self.residuals:
            raise InputError("a table's cell cannot hold residuals")
        outputs = list(dict.fromkeys([self.objective or "value", *self.limits]))
        names = [*self.parameters, *outputs]
        try:
            if not (table := columns(path.read_text("utf-8-sig"), names, every=True)):
                raise InputError(f"it needs a header with {', '.join(names)}")
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}") from None
        except ValueError as error:
            raise InputError(str(error)) from None
        numeric = [n for n in names if n not in self.parameters or not self.parameters[n].choices]
        numbers = " ".join(cell for name in numeric for cell in table[name])
        if "." not in numbers and _DECIMAL_COMMA.search(numbers):
            table |= {name: [cell.replace(",", ".") for cell in table[name]] for name in numeric}
        rows: list[dict[str, Any]] = [{} for _ in table[names[0]]]
        for name, cells in table.items():
            for i, cell in enumerate(cells):
                try:
                    rows[i][name] = _cell(cell, self.parameters.get(name))
                except ValueError as error:
                    raise InputError(f"{name} of run {i + 1}: {error}") from None
        told = [{n: row[n] for n in outputs} if self.objective else row["value"] for row in rows]
        return [{name: row[name] for name in self.parameters} for row in rows], told


def _cell(cell: str, parameter: Parameter | None) -> Any:
    word = cell.strip()
    if parameter is None:
        return math.nan if word.lower() in ("", "nan", "na", "n/a", "inf") else number(word)
    for choice in parameter.choices or ():
        if word == choice or (isinstance(choice, bool) and word.lower() == str(choice).lower()):
            return choice
    if parameter.choices and all(isinstance(choice, str | bool) for choice in parameter.choices):
        raise InputError(unknown("choice", word, map(str, parameter.choices)))
    return number(word)


def read(path: Path, overrides: dict[str, Any]) -> ProgramFile:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"it is larger than {_LARGEST_FILE:,} bytes")
        given = tomllib.loads(path.read_text("utf-8-sig"))
        kept = {key: value for key, value in given.items() if key.lower() not in overrides}
        return ProgramFile.model_validate(kept | overrides)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in UTF-8; save it so") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])).removesuffix(".[key]")
        fault = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if first["type"] == "model_type":
            fault = "should be a table" + ", such as { bounds = [0, 1] }" * ("param" in place)
        elif place.startswith("limits."):
            fault = "should be [low, high], with -inf or inf for no limit"
        raise InputError(": ".join(filter(None, [str(path), place, fault]))) from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
