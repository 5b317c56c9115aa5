"""A selection scenario from a table of features and a table of costs."""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.formats.aslib import read_scenario
from optscout.formats.sheet import Sheet, read_sheet
from optscout.formats.text import is_missing, is_number, some, to_name
from optscout.performance.runs import natural_key
from optscout.selection.episodes import PENALTY
from optscout.selection.scenario import Scenario

_KEY_NAMES = ("instance", "instance_id", "instance id", "problem", "name", "id")
_GROUP = "group"

ReadCosts = Callable[[Sheet, int], Floats]


def read_tables(features_path: Path, costs_path: Path, cutoff: float | None = None) -> Scenario:
    """Read features and costs, matching their rows by the name of the instance.

    The features table has one row per instance. So has the costs table, with one column per
    algorithm, unless its columns are the instance, `algorithm` and a cost. Lower costs are better.
    Rows and columns are sorted by name, so that their order in the files cannot change the folds.
    A column `group`, in either table, names the instances to hold out together.

    With a `cutoff` the costs are runtimes, and one that reaches it, or is empty, is a timeout.
    """
    if cutoff is not None and not 0 < cutoff < math.inf:
        raise InputError(f"the cutoff must be a positive number of seconds, not {cutoff}")
    sheets = read_sheet(Path(features_path)), read_sheet(Path(costs_path))
    features = _by_instance(sheets[0])
    costs = _by_instance(sheets[1], partial(_costs, cutoff=cutoff))
    mismatches = [
        f"{some(extra)} only in {path}"
        for path, own, other in ((features_path, features, costs), (costs_path, costs, features))
        if (extra := own.index.difference(other.index, sort=False).tolist())
    ]
    if mismatches:
        raise InputError(f"the two tables list different instances: {'; '.join(mismatches)}")
    features, costs = _sorted(features), _sorted(costs)
    return Scenario(
        name=Path(costs_path).stem,
        instances=tuple(features.index),
        algorithms=tuple(costs.columns),
        feature_names=tuple(features.columns),
        features=features.where(np.isfinite(features)).to_numpy(dtype=float),
        costs=costs.to_numpy(dtype=float),
        maximize=False,
        measure="runtime" if cutoff else "cost",
        cutoff=cutoff,
        feature_costs=np.zeros(len(features)),
        folds=None,
        groups=_groups(sheets, features.index.tolist()),
    )


def read_features(path: Path) -> pd.DataFrame:
    """A table of features alone, with a row for each instance in the order of the file."""
    features = _by_instance(read_sheet(path))
    return features.where(np.isfinite(features))


def load_scenario(
    path: str | os.PathLike[str],
    costs: str | os.PathLike[str] | None = None,
    cutoff: float | None = None,
) -> Scenario:
    """Read an ASlib folder, or a table of features and a table of `costs`.

    A `cutoff` makes the table's costs runtimes in seconds, so that a plan can share out the time.
    """
    if costs is not None:
        return read_tables(Path(path), Path(costs), cutoff)
    if cutoff is not None:
        raise InputError("a cutoff is for a table of costs; an ASlib scenario has its own")
    if Path(path).is_file():
        raise InputError(f"{path} is a file; give an ASlib folder, or FEATURES and COSTS tables")
    return read_scenario(Path(path))


def _groups(sheets: Iterable[Sheet], instances: list[str]) -> tuple[str, ...] | None:
    group_of: dict[str, str] = {}
    for sheet in sheets:
        if (column := sheet.find(_GROUP)) is not None:
            pairs = zip(_instances(sheet)[1], sheet.texts(column), strict=True)
            for row, (instance, group) in enumerate(pairs):
                if is_missing(group):
                    raise sheet.fault(row, column, "every instance needs a group")
                if (first := group_of.setdefault(instance, group)) != group:
                    raise sheet.fault(row, column, f"{instance!r} is already in {first!r}")
    return tuple(group_of[instance] for instance in instances) if group_of else None


def _sorted(table: pd.DataFrame) -> pd.DataFrame:
    # The plain sort breaks the ties between names such as "01" and "1".
    rows, columns = (sorted(sorted(names), key=natural_key) for names in table.axes)
    return table.reindex(index=rows, columns=columns)


def _by_instance(sheet: Sheet, costs: ReadCosts | None = None) -> pd.DataFrame:
    key, instances = _instances(sheet)
    columns = [place for place in range(len(sheet.names)) if place not in (key, sheet.find(_GROUP))]
    if costs and (algorithm := sheet.find("algorithm")) is not None:
        if algorithm == key:
            raise InputError(f"{sheet.path} needs a column named 'instance'")
        return _from_long(sheet, instances, algorithm, columns, costs)
    sheet.require_distinct(instances, "instance")
    remarks = [
        c
        for c in columns
        if not sheet.has_numbers(c) and not all(map(is_missing, sheet.columns[c]))
    ]
    columns = [place for place in columns if place not in remarks]
    if not columns:
        raise InputError(f"{sheet.path} has no columns of numbers besides the instance")
    if remarks:
        sheet.warn(
            f"columns without numbers are left out: {some([sheet.names[c] for c in remarks])}"
        )
    read = costs or Sheet.numbers
    return pd.DataFrame({sheet.names[c]: read(sheet, c) for c in columns}, index=instances)


def _instances(sheet: Sheet) -> tuple[int | None, list[str]]:
    """The place of the instance column, or None for an index column, and the names in it."""
    key = sheet.find(*_KEY_NAMES)
    if key is None and sheet.has_header and not sheet.has_numbers(0) and sheet.find(_GROUP) != 0:
        labelled = sheet.labels is not None and not all(map(is_number, sheet.labels))
        key = None if labelled else 0
    if key is not None:
        return key, sheet.texts(key)
    if sheet.labels is None:
        raise InputError(f"{sheet.path} needs a header, with a column named 'instance'")
    return None, [to_name(label) for label in sheet.labels]


def _from_long(
    sheet: Sheet, instances: list[str], algorithm: int, columns: list[int], read: ReadCosts
) -> pd.DataFrame:
    rest = [place for place in columns if place != algorithm]
    column = rest[0] if len(rest) == 1 else sheet.find("cost")
    if column is None:
        raise InputError(
            f"{sheet.path} lists algorithms in rows, so it needs a column named 'cost'"
        )
    algorithms = sheet.texts(algorithm)
    sheet.require_distinct(zip(instances, algorithms, strict=True), "instance and algorithm")
    costs = pd.Series(read(sheet, column), index=[instances, algorithms]).unstack()
    for row, place in np.argwhere(costs.isna().to_numpy())[:1]:
        raise InputError(
            f"{sheet.path} has no cost for {costs.columns[place]!r} on {costs.index[row]!r}"
        )
    return costs


def _costs(sheet: Sheet, column: int, cutoff: float | None) -> Floats:
    values = sheet.numbers(column)
    if cutoff:
        sheet.require(column, ~(values < 0), "a runtime cannot be negative")
        return np.where(values < cutoff, values, PENALTY * cutoff)
    advice = "so give failures a penalty, or give the runtimes a cutoff"
    sheet.require(column, np.isfinite(values), f"a cost must be finite, {advice}")
    return values
