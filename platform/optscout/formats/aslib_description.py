"""An ASlib scenario's `description.txt`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from optscout.errors import InputError, unknown
from optscout.formats.text import read_text, to_number

_COUNT_WORD = re.compile(r"(rel)?(ert|art)|sp1|n?(f|fun|func)?ev(al(uation)?)?s?|n?fes?|calls")


@dataclass(frozen=True)
class Description:
    """What the description says of the primary measure and of the default features.

    Attributes
    ----------
    is_effort : bool
        Whether the measure is time or evaluations spent, rather than a solution's quality.
    cutoff : float or None
        The time limit, if the measure is a time and the limit is known.
    steps : tuple of str
        The default feature steps, with those that they require.
    features : tuple of str, or None
        What those steps provide. None if the description lists no steps.
    declared : dict
        For every step, all those that it requires, and the features that it provides.
    """

    name: str
    measure: str
    maximize: bool
    is_effort: bool
    cutoff: float | None
    steps: tuple[str, ...]
    features: tuple[str, ...] | None
    declared: dict[str, tuple[tuple[str, ...], tuple[str, ...]]]


def read_description(path: Path) -> Description:
    """Read `description.txt`, taking a scalar for a list of one and '?' for an absent value."""
    try:
        # This loader keeps every scalar as text, so a feature named "on" or "1e3" keeps its name.
        fields = yaml.load(read_text(path), Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'")
    fields = {key.lower(): value for key, value in fields.items()}

    def first(key: str, *allowed: str) -> str:
        values = _listed(path, fields, key)
        if not values:
            raise InputError(f"{path} does not give {key}")
        if allowed and values[0].lower() not in allowed:
            raise InputError(f"{path}: {key} is {values[0]!r}, not one of {', '.join(allowed)}")
        return values[0].lower() if allowed else values[0]

    measure = first("performance_measures")
    maximize = first("maximize", "true", "false", "yes", "no") in ("true", "yes")
    is_runtime = first("performance_type", "runtime", "solution_quality") == "runtime"
    is_count = counts_evaluations(measure)
    cutoff = _cutoff(path, fields) if is_runtime and not is_count and not maximize else None
    name = next(iter(_listed(path, fields, "scenario_id")), path.absolute().parent.name)
    return Description(
        name, measure, maximize, is_runtime or is_count, cutoff, *_steps(path, fields)
    )


def counts_evaluations(measure: str) -> bool:
    """Tell whether a measure's name, such as relERT or n_evals, speaks of evaluations.

    ASlib has no type for them, so scenarios of black-box optimizers declare them as `runtime`,
    with a budget or a meaningless number as the cutoff.
    """
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", measure).lower())
    return not {"time", "seconds"} & {*words} and any(map(_COUNT_WORD.fullmatch, words))


def _cutoff(path: Path, fields: dict[str, Any]) -> float | None:
    for text in _listed(path, fields, "algorithm_cutoff_time")[:1]:
        cutoff = None if "," in text else to_number(text)
        if cutoff is None:
            raise InputError(f"{path}: algorithm_cutoff_time is {text!r}, not a number of seconds")
        if 0 < cutoff < float("inf"):
            return cutoff
    return None


def _steps(
    path: Path, fields: dict[str, Any]
) -> tuple[tuple[str, ...], tuple[str, ...] | None, dict[str, Any]]:
    """The last three fields of a `Description`."""
    declared = fields.get("feature_steps")
    if not isinstance(declared, dict):
        return (), None, {}
    if not all(isinstance(step, dict) for step in declared.values()):
        raise InputError(f"{path}: each of the feature_steps must say what it `provides`")

    def with_needs(steps: list[str]) -> tuple[str, ...]:
        for step in steps:  # The list grows as requirements turn up.
            if step not in declared:
                raise InputError(f"{path}: {unknown('feature step', step, declared)}")
            steps += [s for s in _listed(path, declared[step], "requires") if s not in steps]
        return tuple(steps)

    every = {
        step: (with_needs([step])[1:], tuple(_listed(path, about, "provides")))
        for step, about in declared.items()
    }
    # The -ALGO scenarios list steps that describe algorithms among the defaults.
    of_algorithms = fields.get("algorithm_feature_steps") or ()
    defaults = dict.fromkeys(_listed(path, fields, "default_steps") or declared)
    steps = with_needs([s for s in defaults if s in declared or s not in of_algorithms])
    return steps, tuple(dict.fromkeys(name for s in steps for name in every[s][1])), every


def _listed(path: Path, fields: dict[str, Any], key: str) -> list[str]:
    value = fields.get(key, "")
    if isinstance(value, str):
        return [] if value in ("", "?", "null", "~") else [value]
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(f"{path}: {key} must be a value or a list of values")
    return value
