"""Samples and ERT tables as people save them, and CSV that is safe to open."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.formats.cells import is_missing, protect, to_number
from optscout.formats.sheet import Sheet, read_sheet
from optscout.formats.text import some, write_text

_ERT_KEY = ["algorithm", "suite", "function", "dimension", "target"]
_ERT_REQUIRED = ("algorithm", "function", "dimension", "target", "ert")
_COUNTER_NAMES = {"#", "id", "idx", "index", "level_0", "no", "no.", "nr", "row", "rowid", "sample"}
_VALUE_NAMES = {"z", "f", "fx", "f(x)", "f(x,y)", "value", "fitness", "objective", "cost", "loss"}
_COORDINATE = re.compile(r"x[_.]?\d+")


def read_sample(path: Path) -> tuple[Floats, Floats]:
    """Read evaluated points: x columns, then y.

    A column named y holds the values, and unless it is the first, columns after it are ignored.
    Without one, the last column holds them.

    Returns
    -------
    X : ndarray of shape (n, d)
        Finite coordinates.
    y : ndarray of shape (n,)
        Values, which may be NaN or infinite.
    """
    sheet = read_sheet(Path(path))
    x_columns, y_column = _sample_columns(sheet)
    coordinates = [sheet.numbers(column) for column in x_columns]
    for column, values in zip(x_columns, coordinates, strict=True):
        sheet.require(column, np.isfinite(values), "a coordinate must be a finite number")
    return np.column_stack(coordinates), sheet.numbers(y_column)


def read_ert_table(path: Path) -> pd.DataFrame:
    """Read a table of expected running times as an ERT frame.

    It needs the columns algorithm, function, dimension, target and ert, and may have suite
    ("bbob" if not), successes, runs and spent. Other columns are ignored.
    """
    sheet = read_sheet(Path(path))
    at = {name: place for name in _ERT_REQUIRED if (place := sheet.find(name)) is not None}
    if lacking := [name for name in _ERT_REQUIRED if name not in at]:
        found = f"has {', '.join(sheet.names[:12])}" if sheet.has_header else "has no header"
        raise InputError(f"{path}: an ERT table needs the columns {', '.join(lacking)}; it {found}")

    target, ert = sheet.numbers(at["target"]), sheet.numbers(at["ert"])
    sheet.require(at["target"], np.isfinite(target) & (target >= 0), "a target is 0 or more")
    sheet.require(at["ert"], ert > 0, "an ERT is positive, or inf if no run succeeded")
    dimension = _counts(sheet, "dimension")
    sheet.require(at["dimension"], dimension >= 1, "a dimension is 1 or more")
    successes, runs = _counts(sheet, "successes"), _counts(sheet, "runs")
    if (column := sheet.find("successes")) is not None:
        sheet.require(column, ~(successes > runs), "that is more than the number of runs")
    suite = sheet.find("suite")
    suites = ["bbob"] * len(ert) if suite is None else list(map(_suite, sheet.texts(suite)))
    frame = pd.DataFrame(
        {
            "algorithm": sheet.texts(at["algorithm"]),
            "suite": suites,
            "function": list(map(_function, suites, sheet.texts(at["function"]))),
            "dimension": dimension.astype(np.int64),
            "target": target,
            "ert": ert,
            "successes": pd.Series(successes).astype("Int64"),
            "runs": pd.Series(runs).astype("Int64"),
            "spent": _counts(sheet, "spent"),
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

    def safe(value: object) -> object:
        if isinstance(value, str):
            return protect(value)
        return "" if value is None or value is pd.NA or value != value else value

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(protect(str(name)) for name in frame.columns)
    writer.writerows(map(safe, row) for row in frame.itertuples(index=False, name=None))
    write_text(Path(path), text.getvalue())


def _sample_columns(sheet: Sheet) -> tuple[list[int], int]:
    names = [name.lower() for name in sheet.names]
    y = _value_column(sheet, names)
    x = list(range(y)) or list(range(1, len(names)))
    ignored = [names[c] for c in range(y + 1, len(names)) if y and sheet.has_numbers(c)]
    if ignored and names[y - 1] == "x":
        raise InputError(
            f"{sheet.path}: y could be a coordinate or the value, since {ignored[0]!r} follows it; "
            "name the coordinates x1, x2 and the value y"
        )
    if late := list(filter(_COORDINATE.fullmatch, ignored)):
        raise InputError(f"{sheet.path}: column {late[0]!r} follows y; put the x columns first")
    if ignored:
        sheet.warn(f"the columns after y are left out: {some(ignored)}")
    if len(x) > 1 and _counts_rows(sheet, x[0]):
        if not sheet.has_header:
            raise InputError(
                f"{sheet.path}: the first column counts the rows, and could be an index or a "
                "coordinate; delete it, or add a header"
            )
        # R calls an index X when it has read the file and written it again.
        if names[x[0]] in _COUNTER_NAMES or (names[x[0]] == "x" and names[x[1]] in ("x0", "x1")):
            del x[0]
    if not x:
        raise InputError(
            f"{sheet.path} has one column, but a sample needs x columns and then y, separated by "
            "commas, semicolons, tabs or spaces"
        )
    return x, y


def _value_column(sheet: Sheet, names: list[str]) -> int:
    if (y := sheet.find("y")) is not None:
        return y
    *before, last = names
    if _COORDINATE.fullmatch(last):
        rivals = [n for n in before if not _COORDINATE.fullmatch(n) and n not in _COUNTER_NAMES]
        if before and not rivals:
            sheet.warn(f"no column is named y, so {sheet.names[-1]!r} is read as the value")
    else:
        rivals = [name for name in before if name in _VALUE_NAMES and last not in _VALUE_NAMES]
    if rivals:
        raise InputError(
            f"{sheet.path}: the value could be {rivals[-1]!r} or {last!r}; name its column y"
        )
    return len(before)


def _counts_rows(sheet: Sheet, column: int) -> bool:
    cells = list(sheet.columns[column])
    if sheet.names[column].lower() in _COUNTER_NAMES:  # Rows may have been filtered or sorted.
        return len(set(cells)) == len(cells) and all(cell.isdigit() for cell in cells)
    counts = [str(count) for count in range(len(cells) + 1)]
    return len(cells) > 2 and cells in (counts[:-1], counts[1:])


def _counts(sheet: Sheet, name: str) -> Floats:
    """A column of whole numbers, with NaN where a cell or the whole column is absent."""
    column = sheet.find(name)
    if column is None:
        return np.full(len(sheet.lines), np.nan)
    values = sheet.numbers(column)
    whole = (values >= 0) & (values < 2**53) & (values == np.floor(values))
    sheet.require(column, whole | np.isnan(values), "a whole number is needed")
    return values


def _suite(name: str) -> str:
    return name.lower() if name.lower().startswith("bbob") else name


def _function(suite: str, name: str) -> str:
    """Spell a function's number one way, whether it was written 3, 03, 3.0 or, for BBOB, f3."""
    digits = name.lstrip("fF") if suite.startswith("bbob") else name
    number = None if is_missing(digits) else to_number(digits)
    return str(int(number)) if number is not None and number.is_integer() else name
