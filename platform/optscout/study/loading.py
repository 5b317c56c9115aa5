"""Reading a study from a TOML file, by its shipped name, or from a mapping."""

import json
import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from optscout.errors import InputError, blaming, unknown
from optscout.study import migrations
from optscout.study.fields import MAX_UNITS
from optscout.study.spec import Study

MAX_BYTES = 1_000_000
IN_MEMORY = "<python>"  # Stands for the file in the address of a function that was passed in.


@dataclass(frozen=True)
class StudyFile:
    """A study, the text it came from, and the folder that its relative paths start in.

    `functions` holds those of a mapping by their places, such as "optimizers.0".
    """

    study: Study
    text: str
    folder: Path
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)


def load_study(source: str | os.PathLike[str], overrides: Sequence[str] = ()) -> StudyFile:
    """Read a study file, or the shipped study of that name, and apply `KEY=VALUE` overrides."""
    path, source, shipped = Path(source), os.fspath(source), shipped_studies()
    folder = path.resolve().parent
    if not path.is_file():
        if path.suffix or path.name != source:
            raise InputError(f"there is no study file {source}")
        if source.lower() not in shipped:
            raise InputError(unknown("shipped study", source, shipped))
        path, folder = shipped[source.lower()], Path.cwd()
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{source} is larger than a study file's limit of {MAX_BYTES:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8, as TOML must be: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from error

    table.setdefault(_spelling(table, "name"), path.stem)
    if path in shipped.values():  # Its peers' code lies beside it, and all else is the user's.
        for entry in table.get("optimizers", []):
            if isinstance(entry, dict) and ".py:" in entry["name"]:
                entry["name"] = str(path.resolve().parent / entry["name"])
    for override in overrides:
        _apply(table, override)
        text += f"\n# --set {' '.join(override.splitlines())}"
    with blaming(source):
        return StudyFile(_validated(table), text, folder)


def study_of(mapping: Mapping[str, Any]) -> StudyFile:
    """A study with the keys of a file, in which a function may stand for its address."""
    table, functions = _plain(mapping), {}
    table.setdefault(_spelling(table, "name"), "study")
    places = [(table, "optimizers", "name"), (table, "own_problems", "objective")]
    if isinstance(features := table.get(_spelling(table, "features")), dict):
        places.append((features, "features.own", "function"))
    for parent, section, key in places:
        given = parent.get(spelt := _spelling(parent, section.rpartition(".")[2]), [])
        parent[spelt] = entries = given if isinstance(given, list) else [given]
        for i, entry in enumerate(entries):
            entries[i] = entry = entry if isinstance(entry, dict) else {key: entry}
            if callable(function := entry.get(_spelling(entry, key))):
                functions[f"{section}.{i}"] = function
                entry[_spelling(entry, key)] = f"{IN_MEMORY}:{_name(function)}"
    study = _validated(table)
    keys = study.model_dump(mode="json", exclude_unset=True)
    return StudyFile(study, json.dumps(keys, indent=1, ensure_ascii=False), Path.cwd(), functions)


def shipped_studies() -> dict[str, Path]:
    """The studies that run by name."""
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package, and a checkout at its root.
    folder = package / "configs" if (package / "configs").is_dir() else package / "../../configs"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _validated(table: dict[str, Any]) -> Study:
    try:
        study = Study.model_validate(migrations.study_file(table))
    except ValidationError as error:
        faults = (_describe(fault, table) for fault in error.errors()[:10])
        raise InputError("\n".join(faults)) from None
    if not (study.optimizers or study.data or study.features):
        raise InputError("optimizers: the study names none, and no data or features either")
    return study


def _plain(value: Any) -> Any:
    """A copy made of what TOML has, as far as Python and NumPy have other ways to say that."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        if value[MAX_UNITS:]:
            raise InputError(f"a list goes past the limit of {MAX_UNITS:,} units in a study")
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _name(function: object) -> str:
    if isinstance(function, partial):
        return _name(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def _apply(table: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {override}: expected KEY=VALUE")
    steps = key.strip().split(".")
    value: object
    if steps[0] == "data" and steps[-1] == "path":
        value = str(Path(text).expanduser().resolve())  # As typed in a shell, not in the file.
    else:
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
    _assign(table, steps, value, key)


def _assign(node: object, steps: list[str], value: object, key: str) -> None:
    """In a list of tables, a step picks one by position or name; any other step goes to all."""
    step, rest = steps[0], steps[1:]
    if isinstance(node, dict):
        step = _spelling(node, step)
        if rest:
            _assign(node.setdefault(step, {}), rest, value, key)
        else:
            node[step] = value
    elif isinstance(node, list) and node:
        node[:] = [{"name": entry} if isinstance(entry, str) else entry for entry in node]
        picked = [
            entry
            for i, entry in enumerate(node)
            if rest and isinstance(entry, dict) and step in (str(i), _entry_name(entry))
        ]
        for entry in picked or node:
            _assign(entry, rest if picked else steps, value, key)
    else:
        raise InputError(f"--set {key}: {step!r} is not inside a table")


def _entry_name(entry: dict[str, Any]) -> object:
    return entry.get(_spelling(entry, "label"), entry.get(_spelling(entry, "name")))


def _spelling(table: dict[str, Any], key: str) -> str:
    """The key as this table spells it."""
    alike = (k for k in table if k.lower().replace("-", "_") == key.lower().replace("-", "_"))
    return key if key in table else next(alike, key)


def _describe(fault: Any, table: dict[str, Any]) -> str:
    """One line that names the key at fault, in the form that `--set` takes."""
    steps = list(fault["loc"])
    if len(steps) > 1 and isinstance(table.get(_spelling(table, steps[0])), dict) and steps[1] == 0:
        del steps[1]  # A lone table was read as a list of one.
    if len(steps) > 2 and isinstance(steps[-1], int):
        del steps[-1]
    key = ".".join(map(str, steps))
    if fault["type"] == "missing":
        return f"{key}: this key is required; add it to the file, or pass --set {key}=VALUE"
    if fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
    elif fault["type"] == "model_type":
        message = f"expected a table, not {fault['input']!r}"
    else:
        message = f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r}"
    return f"{key}: {message}" if key else message
