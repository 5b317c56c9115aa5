"""The forms that a study file's values may take, however people type them."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)

from optscout.errors import unknown

MAX_UNITS = 1_000_000


class Section(BaseModel):
    """A TOML table, whose keys may be written in any letter case."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        keys = [key.strip().lower().replace("-", "_") for key in table]
        refuse_repeats(keys, "the key {!r} is given twice")
        for key in keys:
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return dict(zip(keys, table.values(), strict=True))


def _listed(value: object) -> Iterable[object]:
    return value if isinstance(value, list | tuple) else [value]


def _expanded(value: object) -> list[object]:
    """Spell out ranges: "1-3, 7" and ["1-3", 7] both mean [1, 2, 3, 7]."""
    items: list[object] = []
    for entry in _listed(value):
        for part in entry.split(",") if isinstance(entry, str) else [entry]:
            span = isinstance(part, str) and re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", part)
            if not span:
                items.append(_folded(part))
                continue
            first, last = int(span[1]), int(span[2] or span[1])
            if last < first:
                raise ValueError(f"the range {part!r} runs backwards")
            if len(items) + last - first >= MAX_UNITS:
                raise ValueError(f"{part!r} goes past the limit of {MAX_UNITS:,} units in a study")
            items.extend(range(first, last + 1))
    return items


def _function_names(value: object) -> list[str]:
    return [re.sub(r"^f0*(?=\d+$)", "", str(item)) for item in _expanded(value)]


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _distinct(items: list[Any]) -> list[Any]:
    if not items:
        raise ValueError("the list is empty")
    refuse_repeats(items, "{!r} is listed twice")
    return items


def refuse_repeats(items: Iterable[object], message: str) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise ValueError(message.format(item))


def as_typed(value: JsonValue) -> str:
    """An option's value as a study file has it, but text without quotes."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _distinct_values(values: list[JsonValue]) -> list[JsonValue]:
    _distinct([as_typed(value) for value in values])
    return values


def _words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


def _folded_keys(table: JsonValue) -> JsonValue:
    return {str(_folded(k)): v for k, v in table.items()} if isinstance(table, dict) else table


def one_of(kind: str, known: Collection[str]) -> AfterValidator:
    """Refuses any other name, and suggests the nearest."""

    def check(name: str) -> str:
        if name not in known:
            raise ValueError(unknown(kind, name, known))
        return name

    return AfterValidator(check)


def short_for(key: str) -> BeforeValidator:
    """Lets a text stand for a table that has only this key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Folded = BeforeValidator(_folded)
Numeric = BeforeValidator(_number)
Listed = BeforeValidator(_listed)
Distinct = AfterValidator(_distinct)
Count = Annotated[int, Field(gt=0), Numeric]
Positive = Annotated[float, Field(gt=0), Numeric]
Counts = Annotated[list[Count], BeforeValidator(_expanded), Distinct]
Functions = Annotated[list[str], BeforeValidator(_function_names), Distinct]
Names = Annotated[list[str], Listed, Distinct]
Label = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Command = Annotated[list[str], BeforeValidator(_words), Field(min_length=1)]
Parameter = Annotated[JsonValue, AfterValidator(_folded_keys)]
Values = Annotated[list[JsonValue], Listed, AfterValidator(_distinct_values)]
