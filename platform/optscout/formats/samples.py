"""A table of evaluated points, whose columns the user may name."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError, unknown
from optscout.features.catalog import MAX_DIMENSION, MAX_POINTS
from optscout.formats.cells import to_name
from optscout.formats.sample_columns import columns_of, words
from optscout.formats.sheet import Sheet, read_sheet
from optscout.formats.text import some

log = logging.getLogger(__name__)

_STATES = ("state", "status", "trial_status")
_UNFINISHED = re.compile(
    r"(\w+\.)?(pruned|running|waiting|pending|scheduled|killed|crashed|abandoned|early_stopped)",
    re.IGNORECASE,
)
_HIGHER_IS_BETTER = re.compile(r"(.*_)?(score|acc|accuracy|reward|auc|r2|yield)")


def read_sample(
    path: Path, x: Sequence[str] = (), y: str | None = None, maximize: bool = False
) -> tuple[Floats, Floats]:
    """Read evaluated points, and log which columns were taken.

    Parameters
    ----------
    x : sequence of str
        The coordinates: names, lists of them with commas, or patterns such as ``params_*``.
    y : str, optional
        The column of values. Without a header, columns are named by their position, from 1.
    maximize : bool
        Whether to negate the values.

    Returns
    -------
    X : ndarray of shape (n, d)
        Finite coordinates.
    y : ndarray of shape (n,)
        Values, of which lower is better. They may be NaN or infinite.
    """
    sheet = _finished(read_sheet(Path(path), MAX_POINTS))
    value, *others = [None] if y is None else _named(sheet, [y])
    if others:
        raise InputError(f"--y must name one column, and {y!r} matches {1 + len(others)}")
    named = _named(sheet, x)
    if value is not None and value in named:
        raise InputError(f"{sheet.names[value]!r} is named by both --x and --y")
    places, value = columns_of(sheet, named, value)
    if len(places) > MAX_DIMENSION:
        raise InputError(f"{path} has {len(places):,} coordinates; the limit is {MAX_DIMENSION}")

    coordinates = [sheet.numbers(place) for place in places]
    for place, numbers in zip(places, coordinates, strict=True):
        sheet.require(place, np.isfinite(numbers), "a coordinate must be a finite number")
    values = sheet.numbers(value)
    _report(sheet, places, value, maximize)
    return np.column_stack(coordinates), -values if maximize else values


def _finished(sheet: Sheet) -> Sheet:
    """Without the trials that a tuner stopped early, whose values are not the function's."""
    states = [c for c, name in enumerate(sheet.names) if words(name) in _STATES]
    kept = [
        row
        for row in range(len(sheet.lines))
        if not any(_UNFINISHED.fullmatch(sheet.columns[c][row]) for c in states)
    ]
    if len(kept) == len(sheet.lines):
        return sheet
    if not kept:
        raise InputError(f"{sheet.path}: no trial in it has finished")
    sheet.warn(f"{len(sheet.lines) - len(kept):,} unfinished trials are left out")
    columns: list[Sequence[str]] = [[cells[row] for row in kept] for cells in sheet.columns]
    return replace(sheet, columns=columns, lines=[sheet.lines[row] for row in kept], labels=None)


def _named(sheet: Sheet, given: Sequence[str]) -> list[int]:
    names = [name.lower() for name in sheet.names]
    places = []
    for name in (to_name(name.strip()) for name in given):
        if name in sheet.names:
            places.append(sheet.names.index(name))
        elif name.lower() in names:
            places.append(names.index(name.lower()))
        elif "," in name:
            places += _named(sheet, [part for part in name.split(",") if part.strip()])
        elif found := [c for c, own in enumerate(names) if fnmatchcase(own, name.lower())]:
            places += found
        else:
            raise InputError(f"{sheet.path}: {unknown('column', name, sheet.names[:50])}")
    return list(dict.fromkeys(places))


def _report(sheet: Sheet, x: list[int], y: int, maximize: bool) -> None:
    rest = [name for place, name in enumerate(sheet.names) if place != y and place not in x]
    log.info(
        "%s: took %s as x and %r as y, where %s is better%s",
        sheet.path,
        some([sheet.names[place] for place in x], 20),
        sheet.names[y],
        "higher" if maximize else "lower",
        f"; left out: {some(rest, 8)}" if rest else "",
    )
    if not maximize and _HIGHER_IS_BETTER.fullmatch(words(sheet.names[y])):
        sheet.warn(f"if a higher {sheet.names[y]!r} is better, pass --maximize")
