"""ERT tables as people save them, and tidy CSV that is safe to open."""

from pathlib import Path

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.formats.logs import suite_name
from optscout.formats.sheet import Sheet
from optscout.formats.text import is_missing, protect, to_number, write_text
from optscout.performance.runs import CELL

_ERT_KEY = ["algorithm", "suite", "function", "dimension", "target"]
_ERT_REQUIRED = ("algorithm", "function", "dimension", "target", "ert")

_RUN_KEY = [*CELL, "instance", "repetition"]


def read_ert_table(sheet: Sheet) -> pd.DataFrame:
    """Read a table of expected running times as an ERT frame.

    It needs the columns algorithm, function, dimension, target and ert, and may have suite
    ("bbob" if not), successes, runs and spent. Other columns are ignored.
    """
    at = {name: place for name in _ERT_REQUIRED if (place := sheet.find(name)) is not None}
    if lacking := [name for name in _ERT_REQUIRED if name not in at]:
        found = f"has {', '.join(sheet.names[:12])}" if sheet.has_header else "has no header"
        raise InputError(
            f"{sheet.path}: an ERT table needs the columns {', '.join(lacking)}; it {found}. A "
            "table of traces has a column `evaluation`"
        )

    target, ert = sheet.numbers(at["target"]), sheet.numbers(at["ert"])
    sheet.require(at["target"], np.isfinite(target) & (target >= 0), "a target is 0 or more")
    sheet.require(at["ert"], ert > 0, "an ERT is positive, or inf if no run succeeded")
    dimension = counts(sheet, "dimension")
    sheet.require(at["dimension"], dimension >= 1, "a dimension is 1 or more")
    successes, runs = counts(sheet, "successes"), counts(sheet, "runs")
    if (column := sheet.find("successes")) is not None:
        sheet.require(column, ~(successes > runs), "that is more than the number of runs")
    suite = sheet.find("suite")
    suites = ["bbob"] * len(ert) if suite is None else list(map(suite_named, sheet.texts(suite)))
    frame = pd.DataFrame(
        {
            "algorithm": sheet.texts(at["algorithm"]),
            "suite": suites,
            "function": list(map(function_named, suites, sheet.texts(at["function"]))),
            "dimension": dimension.astype(np.int64),
            "target": target,
            "ert": ert,
            "successes": pd.Series(successes).astype("Int64"),
            "runs": pd.Series(runs).astype("Int64"),
            "spent": counts(sheet, "spent"),
        }
    )
    keys = zip(*(frame[name].tolist() for name in _ERT_KEY), strict=True)
    sheet.require_distinct(keys, "algorithm, problem and target")
    return frame


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame without its index, such that a spreadsheet runs none of its text.

    Text that starts like a formula gains an apostrophe, which our readers remove. Numbers keep
    every digit.
    """

    def guarded(cell: object) -> object:
        return protect(cell) if isinstance(cell, str) else cell

    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    for place, column in safe.select_dtypes(exclude=["number", "bool"]).items():
        safe[place] = pd.Series(map(guarded, column.tolist()), safe.index, object)
    header = [protect(str(name)) for name in frame]
    write_text(Path(path), safe.to_csv(index=False, header=header, lineterminator="\r\n"))


def counts(sheet: Sheet, name: str) -> Floats:
    """A column of whole numbers, with NaN where a cell or the whole column is absent."""
    column = sheet.find(name)
    if column is None:
        return np.full(len(sheet.lines), np.nan)
    values = sheet.numbers(column)
    whole = (values >= 0) & (values < 2**53) & (values == np.floor(values))
    sheet.require(column, whole | np.isnan(values), "a whole number is needed")
    return values


def suite_named(name: str) -> str:
    return plain if (plain := suite_name(name)).startswith("bbob") else name


def function_named(suite: str, name: str) -> str:
    """Spell a function's number one way, whether it was written 3, 03, 3.0 or, for BBOB, f3."""
    digits = name.lstrip("fF") if suite.startswith("bbob") else name
    number = None if is_missing(digits) else to_number(digits)
    return str(int(number)) if number is not None and number.is_integer() else name


def write_tidy(runs: pd.DataFrame, ert: pd.DataFrame, features: pd.DataFrame, folder: Path) -> None:
    """Write runs.csv, improvements.csv, ert.csv and features.csv, but none that would be empty.

    `improvements.csv` has a row for each point of each run's trace. `read_source` reads it,
    and `ert.csv`.
    """
    tables = {"ert": ert, "features": features}
    if len(runs):
        traces = runs["trace_values"].tolist()
        tables["runs"] = runs.drop(columns=["trace_evaluations", "trace_values"]).assign(
            best_value=[values[-1] if len(values) else np.nan for values in traces]
        )
        owner = np.repeat(np.arange(len(runs)), [len(values) for values in traces])
        keys = runs.reindex(columns=[*_RUN_KEY, "optimum", "start_value"])
        keys = keys.assign(spent=runs["evaluations"]).iloc[owner]
        tables["improvements"] = keys.assign(
            evaluation=np.concatenate(runs["trace_evaluations"].tolist()).astype(np.int64),
            value=np.concatenate(traces),
        )
    for name, table in tables.items():
        if len(table):
            write_csv(table, Path(folder) / f"{name}.csv")
