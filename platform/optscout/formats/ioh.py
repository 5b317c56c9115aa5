"""Runs from IOHprofiler's logs (de Nobel et al., 2024)."""

import json
import math
import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from optscout.errors import InputError
from optscout.formats.bundle import Bundle
from optscout.formats.logs import (
    INTERRUPTED,
    UNMATCHED,
    Block,
    LoggedRun,
    Notes,
    Series,
    read_blocks,
    suite_name,
)
from optscout.formats.text import to_name

# IOHprofiler's names for BBOB's functions 1 to 24. Their logs often name no suite.
_BBOB = (
    "Sphere Ellipsoid Rastrigin BuecheRastrigin LinearSlope AttractiveSector StepEllipsoid "
    "Rosenbrock RosenbrockRotated EllipsoidRotated Discus BentCigar SharpRidge DifferentPowers "
    "RastriginRotated Weierstrass Schaffers10 Schaffers1000 GriewankRosenbrock Schwefel "
    "Gallagher101 Gallagher21 Katsuura LunacekBiRastrigin"
)
_BBOB_FUNCTIONS = {(str(number), name) for number, name in enumerate(_BBOB.lower().split(), 1)}
_DATA_FILE = re.compile(r"(?:(.*)/)?data_f(\d+)_([^/]*)/IOHprofiler_f\d+_DIM(\d+)\.dat")
_ALGORITHM_LINE = re.compile(r'"algorithm":\s*\{"name":\s*"(.*?)",\s*"info":\s*".*?"\},\s*\n', re.S)
# Ten decimals print anything below this as zero.
_PRINTS_AS_ZERO = 5e-11


def read_ioh(bundle: Bundle, notes: Notes) -> list[Series]:
    """Read every data file, with its JSON index where there is one.

    Maximised values are negated.
    """
    series: list[Series] = []
    indexed: set[str] = set()
    algorithms: dict[str, str] = {}
    for name in bundle.names(".json"):
        if not posixpath.basename(name).startswith("IOHprofiler_"):
            continue
        try:
            index = _parse_index(bundle.text(name))
            found = _indexed_series(bundle, name, index, notes)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            notes.add("JSON files that are invalid or cut short are passed over", name)
            continue
        series += found.values()
        indexed |= found.keys()
        algorithms |= {one.folder: one.algorithm for one in found.values()}
    for name in bundle.names(".dat"):
        match = _DATA_FILE.fullmatch(name)
        if match and name not in indexed and _value_column(text := bundle.text(name)) is not None:
            series += _unindexed_series(text, match, algorithms.get(match[1] or "", ""), notes)
    return series


def from_old_log(series: Series, fields: Mapping[str, str], data_file: str) -> Series:
    """Relabel runs that IOHprofiler before version 0.3.3 logged in COCO's layout."""
    match = _DATA_FILE.fullmatch(data_file)
    function_name = fields.get("funcname") or (match[3] if match else "")
    suite, function, optimum = _problem(fields.get("suite"), series.function, function_name)
    # The first versions could only maximise, and do not say so.
    maximize = fields.get("maximization", "F" if optimum == 0 else "T").upper().startswith("T")
    runs = [LoggedRun(i, n, _minimised(block, maximize)) for i, n, block in series.runs]
    return replace(series, suite=suite, function=function, optimum=optimum, runs=runs)


def _parse_index(text: str) -> Any:
    """Parse the JSON, mending what the logger does not escape or spell as JSON would."""
    try:
        return json.loads(text)
    except ValueError:
        algorithm = _ALGORITHM_LINE.search(text)
        if algorithm:
            mended = f'"algorithm": {json.dumps({"name": algorithm[1]})},\n'
            text = text.replace(algorithm[0], "\0")
        text = re.sub(r"(?<=[ \[])-?nan\b", "NaN", text)
        text = re.sub(r"(?<=[ \[-])inf\b", "Infinity", text)
        return json.loads(text.replace("\0", mended) if algorithm else text, strict=False)


def _indexed_series(bundle: Bundle, name: str, index: Any, notes: Notes) -> dict[str, Series]:
    suite, function, optimum = _problem(
        index.get("suite"), str(int(index["function_id"])), str(index.get("function_name", ""))
    )
    # The niching problems are maximised, but their logs hold the distance to the optimum.
    maximize = bool(index.get("maximization", False)) and suite != "cec2013"
    found = {}
    for scenario in index["scenarios"]:
        data_file = bundle.beside(name, scenario["path"])
        if data_file is None:
            notes.add("runs whose data file is missing are left out", scenario["path"])
            continue
        blocks = _blocks(bundle.text(data_file), data_file, notes)
        runs = _runs(scenario["runs"], blocks, maximize, data_file, notes)
        algorithm = to_name(str(index.get("algorithm", {}).get("name", "")).strip())
        folder, dimension = posixpath.dirname(name), int(scenario["dimension"])
        found[data_file] = Series(algorithm, folder, suite, function, dimension, optimum, runs)
    return found


def _runs(
    listed: Any, blocks: list[Block], maximize: bool, name: str, notes: Notes
) -> list[LoggedRun]:
    listed = [run for run in listed if run.get("evals") != 0 or run.get("best", {}).get("evals")]
    if len(listed) > len(blocks):
        notes.add(UNMATCHED, name)
    runs = []
    for place, block in enumerate(blocks):
        run = listed[place] if place < len(listed) else {}
        instance = int(run.get("instance", 0))
        best_at = run.get("best", {}).get("evals", 0)
        was_cut = block is blocks[-1] and block.evaluations[-1] < best_at
        if was_cut or not run:
            notes.add(INTERRUPTED, name)
            runs.append(LoggedRun(instance, 0, _minimised(block, maximize)))
        else:
            runs.append(
                LoggedRun(instance, int(run.get("evals", 0)), _with_best(block, run, maximize))
            )
    return runs


def _unindexed_series(text: str, path: re.Match[str], algorithm: str, notes: Notes) -> list[Series]:
    name = path[0]
    blocks = _blocks(text, name, notes)
    suite, function, optimum = _problem(None, path[2], path[3])
    # All rows but a run's last are improvements, unless every evaluation was logged.
    steps = {float(s) for block in blocks for s in np.sign(np.diff(block.values[:-1]))} & {-1, 1}
    if optimum != 0 and len(steps) != 1:
        notes.add("runs with no JSON to say whether they maximise are left out", name)
        return []
    notes.add(
        "without their JSON, runs count as instance 0 and end at their last row, finished or not",
        name,
    )
    runs = [LoggedRun(0, 0, _minimised(block, optimum != 0 and steps == {1})) for block in blocks]
    return [Series(algorithm, path[1] or "", suite, function, int(path[4]), optimum, runs)]


def _problem(suite: object, number: str, name: str) -> tuple[str, str, float]:
    """The suite, the function's label, and the optimum of the logged values."""
    stated, name = suite_name(str(suite or "")), name.strip()
    if name == "ManyAffine":
        return "ma-bbob", number, 0.0
    if name.startswith(("CEC2013", "CEC2022")):
        return name[:7].lower(), number, 0.0
    if "StarDiscrepancy" in name and not name.startswith("Integer"):
        return "star-discrepancy", number, math.nan
    if stated in ("", "unknown_suite", "unknown", "none", "no suite"):
        if (number, name.lower()) in _BBOB_FUNCTIONS:
            return "bbob", number, 0.0
        # Numbers repeat across IOHprofiler's families of problems, so the name is the label.
        return "ioh", name or number, math.nan
    return stated, number, 0.0 if stated in ("bbob", "sbox") else math.nan


def _value_column(text: str) -> int | None:
    header = text.partition("\n")[0].split()
    return header.index("raw_y") if "raw_y" in header else None


def _blocks(text: str, name: str, notes: Notes) -> list[Block]:
    # IOHprofiler has no multi-objective format; a second objective is logged as one more column.
    if re.search(r"\b(F2|y2|raw_y2)\b", text.partition("\n")[0]):
        raise InputError(f"{name} holds multi-objective runs; only single objectives are supported")
    return read_blocks(text, name, notes, value_column=_value_column(text) or 1)


def _with_best(block: Block, run: Any, maximize: bool) -> Block:
    """Take the run's best value from the index, which has all its digits."""
    best = run.get("best", {})
    if not (best.get("evals") and isinstance(y := best.get("y"), int | float) and math.isfinite(y)):
        return _minimised(block, maximize)
    when, value = int(best["evals"]), float(-y if maximize else y)
    block = _minimised(block, maximize)
    logged = block.values[block.evaluations == when]
    # Some versions give the index the transformed value, which is not the one in the rows.
    if len(logged) and not math.isclose(logged[0], value, rel_tol=1e-5, abs_tol=1e-6):
        return block
    earlier = block.evaluations < when
    values = block.values[earlier]
    # An earlier row is worse than the best, and a printed zero need not have been one.
    values = np.maximum(np.where(values == 0, _PRINTS_AS_ZERO * (value != 0), values), value)
    return Block(
        np.append(block.evaluations[earlier], [when, block.evaluations[-1]]),
        np.append(values, [value, np.inf]),
    )


def _minimised(block: Block, maximize: bool) -> Block:
    return Block(block.evaluations, -block.values) if maximize else block
