"""The real problems as a study meets them, with family, hard box, start and best value.

An instance is a setting, and from 6 on another random start.
`references.json` holds the boxes and the best points, and is written by
`python -m benchmarks.real_references`.
"""

import json
import tomllib
import zlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.problems.problem import Box, Problem
from optscout.problems.real.sources import COLLECTIONS, Source, source

REVISION = 3  # Of all these suites.
SPLITS = ("training", "development", "test")
INSTANCES = range(1, 101)

_NEAR = 0.01  # A good start's greatest distance from the best point, as a share of the box.
_TOO_WIDE = 1000


class Setting(IntEnum):
    STANDARD_START = 1
    NO_START = 2
    GOOD_START = 3
    WIDE_BOX = 4
    OPTIMUM_ON_A_BOUND = 5
    RANDOM_START = 6

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()


@dataclass(frozen=True)
class Family:
    name: str
    split: str
    rugged: bool


@cache
def families(collection: str) -> dict[str, Family]:
    """The collection's functions, each with its family."""
    listed = tomllib.loads(files(__package__).joinpath("families.toml").read_text("utf-8"))
    return {
        function: Family(name, entry["split"], entry.get("rugged", False))
        for name, entry in listed.items()
        for function in entry.get(collection, ())
    }


@cache
def references() -> dict[str, Any]:
    return dict(json.loads(files(__package__).joinpath("references.json").read_bytes()))


def dimension(collection: str, function: str) -> int:
    return len(references()[f"{collection}/{function}"]["whole"]["x"])


def require(collection: str) -> None:
    package = COLLECTIONS[collection][0]
    if find_spec(package) is None:
        raise InputError(f"the suite {collection} needs {package}: install optscout's extra `real`")


def problem(collection: str, function: str, setting: int) -> Problem:
    stated, stored = source(collection, function), references()[f"{collection}/{function}"]
    part = stored["cut" if setting == Setting.OPTIMUM_ON_A_BOUND else "whole"]
    lower, upper = np.array(part["lower"]), np.array(part["upper"])
    start = np.array(stored["start"]) if stated.start is None else stated.start.copy()
    if setting == Setting.GOOD_START:
        rng = np.random.default_rng(zlib.crc32(function.encode()))
        reach = _NEAR * (upper - lower)
        start = rng.uniform(
            np.maximum(part["x"] - reach, lower), np.minimum(part["x"] + reach, upper)
        )
    if setting >= Setting.RANDOM_START:
        rng = np.random.default_rng([zlib.crc32(function.encode()), setting])
        while not np.isfinite(stated(start := rng.uniform(lower, upper))):
            pass  # Targets count from its value, so it must have one.
    if setting == Setting.WIDE_BOX:
        lower, upper = widened(lower, upper, start, stated)
        part = stored.get("wide", part)  # Stored where a better point lies outside the usual box.
    box = Box(lower, upper, hard=True, start=None if setting == Setting.NO_START else start)
    return Problem(stated, box, part["best"], start_value=stated(start), outputs=stated.outputs)


def widened(lower: Floats, upper: Floats, start: Floats, stated: Source) -> tuple[Floats, Floats]:
    """The box of `Setting.WIDE_BOX`."""
    return (
        np.maximum(start - _TOO_WIDE * (start - lower), stated.lower),
        np.minimum(start + _TOO_WIDE * (upper - start), stated.upper),
    )
