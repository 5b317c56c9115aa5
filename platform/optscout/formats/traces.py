"""Runs as a plain table: a row for each evaluation, or for each that improved."""

from typing import cast

import numpy as np
import pandas as pd

from optscout.arrays import Floats, Ints
from optscout.errors import InputError
from optscout.formats.logs import Block, improvements
from optscout.formats.sheet import Sheet
from optscout.formats.tables import counts, function_named, suite_named
from optscout.formats.text import some
from optscout.performance.runs import CELL, RUN_COLUMNS, in_reading_order
from optscout.problems.problem import Problem
from optscout.problems.suites import SUITES

EVALUATION = ("evaluation", "evaluations")
_RUN = [*CELL, "instance", "repetition"]


def read_traces(sheet: Sheet) -> pd.DataFrame:
    """A runs frame. docs/data-formats.md lists the columns."""
    rows = _rows(sheet)
    keys = zip(*(rows[name].tolist() for name in [*_RUN, "evaluation"]), strict=True)
    sheet.require_distinct(keys, "run and evaluation (a column `run` tells runs apart)")
    records, unended = [], True
    for key, run in rows.groupby(_RUN, sort=False):
        for name in ("optimum", "start_value", "spent"):
            if run[name].nunique() > 1:
                other = run[name].dropna().drop_duplicates().index[1]
                raise sheet.fault(other, sheet.find(name) or 0, "it must be one for the whole run")
        counted = run["evaluation"].to_numpy(dtype=np.int64)
        times, values = improvements(Block(counted + (counted.min() == 0), run["value"].to_numpy()))
        last = int(counted.max() + (counted.min() == 0))
        unended &= len(times) == len(run) and bool(run["spent"].isna().all())
        optimum, start, spent = run[["optimum", "start_value", "spent"]].max()
        records.append((*key, int(np.fmax(last, spent)), optimum, times, values, start))
    if unended:
        sheet.warn(
            "every row is an improvement, so a failed run counts only up to its last one; log each "
            "run's last evaluation too, or add a column `spent`"
        )
    runs = pd.DataFrame(records, columns=[*RUN_COLUMNS, "start_value"])
    runs["repetition"] = runs.groupby(_RUN[:-1]).cumcount() + 1
    _look_up_optima(runs, sheet)
    return in_reading_order(runs).reset_index(drop=True)


def fill_in(runs: pd.DataFrame, rows: "pd.Index[int]", problem: Problem) -> None:
    """Give some runs their problem's optimum and start value, where they have none."""
    least, first = np.array([problem.optimum, problem.start_value], dtype=float)
    optimum = runs.loc[rows, "optimum"].fillna(least)
    start = first + (optimum - least).fillna(0.0)  # Gaps have the optimum 0.
    runs.loc[rows, "start_value"] = runs.loc[rows, "start_value"].fillna(start)
    runs.loc[rows, "optimum"] = optimum


def _rows(sheet: Sheet) -> pd.DataFrame:
    n, path = len(sheet.lines), sheet.path
    function, value = sheet.find("function"), sheet.find("gap", "value")
    if function is None or value is None or sheet.find("dimension") is None:
        raise InputError(
            f"{path}: traces need the columns function, dimension, evaluation, and value or gap; "
            f"it has {', '.join(sheet.names[:12])}"
        )

    def texts(otherwise: str, *names: str) -> list[str]:
        return [otherwise] * n if (at := sheet.find(*names)) is None else sheet.texts(at)

    def whole(least: int, *names: str) -> Ints:
        if (at := sheet.find(*names)) is None:
            return np.ones(n, dtype=np.int64)
        found = counts(sheet, sheet.names[at].lower())
        sheet.require(at, found >= least, f"a whole number from {least} is needed")
        return found.astype(np.int64)

    def numbers(name: str) -> Floats:
        return np.full(n, np.nan) if (at := sheet.find(name)) is None else sheet.numbers(at)

    typed = list(zip(texts("", "suite"), sheet.texts(function), strict=True))
    problems = {}
    for suite, name in set(typed):
        numbered = function_named("bbob", name).isdigit()
        known = suite_named(suite) if suite else "bbob" if numbered else "own"
        problems[suite, name] = known, function_named(known, name)
    gaps = sheet.find("gap") is not None
    return pd.DataFrame([problems[each] for each in typed], columns=["suite", "function"]).assign(
        algorithm=texts(path.stem, "algorithm"),
        dimension=whole(1, "dimension"),
        instance=whole(0, "instance"),
        repetition=texts("", "run", "repetition", "seed"),
        evaluation=whole(0, *EVALUATION),
        value=sheet.numbers(value),
        optimum=0.0 if gaps else numbers("optimum"),
        start_value=np.nan if gaps else numbers("start_value"),
        spent=counts(sheet, "spent"),
    )


def _look_up_optima(runs: pd.DataFrame, sheet: Sheet) -> None:
    """A built-in suite knows its optima, and the start values of its relative targets."""
    relative = runs["suite"].isin([name for name, suite in SUITES.items() if suite.families])
    lacking = runs["optimum"].isna() | (relative & runs["start_value"].isna())
    unknown = runs[lacking & runs["suite"].isin(SUITES)]
    if len(unknown) and sheet.find("instance") is None:
        raise InputError(
            f"{sheet.path}: the optimum of a function of {unknown['suite'].iloc[0]} depends on its "
            "instance; add a column `instance` or `optimum`, or call the values `gap` if they are "
            "distances to it"
        )
    below = []
    for key, same in unknown.groupby(["suite", "function", "dimension", "instance"]):
        name, function, dimension, instance = cast(tuple[str, str, int, int], key)
        suite = SUITES[name]
        place = f"{name} function {function}, {dimension}-D, instance {instance}"
        listed = function in suite.functions or (function.isdigit() and suite.numbers)
        if not (listed and dimension in suite.dimensions and instance in suite.instances):
            raise InputError(f"{sheet.path}: there is no {place}; give its `optimum` in a column")
        suite.check()
        problem = suite.build(function, int(dimension), int(instance), np.random.default_rng(0))
        fill_in(runs, same.index, problem)
        least = min(np.min(values, initial=np.inf) for values in same["trace_values"])
        # Relative targets count from best known values, which can be beaten.
        optimum = -np.inf if problem.optimum is None or problem.start_value else problem.optimum
        if least < optimum - 1e-5 * (1 + abs(optimum)):
            below.append(place)
    if below:
        raise InputError(
            f"{sheet.path}: values lie below the optimum of {some(below)}; if they are distances "
            "to it, call their column `gap`"
        )
