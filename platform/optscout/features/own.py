"""The features of a user's own function."""

import math
import re
from collections.abc import Callable, Mapping
from typing import TypeAlias

from optscout.arrays import Floats
from optscout.core.values import as_value
from optscout.errors import InputError
from optscout.features.sample import Sample, Units
from optscout.features.values import Undefined, Value

OwnFeatures: TypeAlias = Callable[[Floats, Floats], object]

NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")  # Safe as a column and as a metric.


def own_values(group: str, function: OwnFeatures, sample: Sample, units: Units) -> dict[str, Value]:
    """Call `function(X, y)`, which returns a mapping from names to numbers, or one number."""
    returned = function(units.x(sample.X), units.y(sample.y))
    found: dict[str, Value] = {}
    for name, given in returned.items() if isinstance(returned, Mapping) else [("value", returned)]:
        if not (
            isinstance(name, str) and len(name) <= 100 and all(map(NAME.fullmatch, name.split(".")))
        ):
            raise InputError(
                f"{group} returned the name {name!r}; use up to 100 letters, digits, '_', '-' "
                "and inner dots"
            )
        value = as_value(given, f"{group} must return a dict whose values are each")
        found[f"{group}.{name}"] = (
            Undefined(f"{group} returned NaN") if math.isnan(value) else value
        )
    return found
