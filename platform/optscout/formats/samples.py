"""A table of evaluated points, and which of its columns hold the coordinates and the value.

The value is the column y, or else the last if the names say so, with the coordinates beside it. A
table that has a second reading is refused with both, and the options for them.
"""

import logging
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError, unknown
from optscout.features.catalog import MAX_DIMENSION, MAX_POINTS
from optscout.formats.sheet import Sheet, read_sheet
from optscout.formats.text import some, to_name, to_number

log = logging.getLogger(__name__)

_STATES = ("state", "status", "trial_status")
_UNFINISHED = re.compile(
    r"(\w+\.)?(pruned|running|waiting|pending|scheduled|killed|crashed|abandoned|early_stopped)",
    re.IGNORECASE,
)
_HIGHER_IS_BETTER = re.compile(r"(.*_)?(score|acc|accuracy|reward|auc|r2|yield)")

# These match the `words` of a name.
_NUMBERED = re.compile(r"x_?\d+")
_UNIT = "trial|run|row|sample|point|job|eval|evaluation|experiment|iter|iteration"
_KEY = re.compile(rf"|level_0|row|sample|trial|(({_UNIT})_?)?(id|idx|index|no|nr)")
_COUNTER = re.compile(rf"({_UNIT})(_num|_number)?|number|nfev|{_KEY.pattern}")
_RECORD = re.compile(
    rf"{_COUNTER.pattern}|gen|generation|rep|repeat|repetition|replicate|pid|worker|date|datetime"
    r"|(.*_)?(id|seed|fold|timestamp|iteration|trial)|rank_.*|.*_since_restore"
)
_CLOCK = re.compile(r"(run|wall|cpu|fit|score|.*_(fit|score))_?time|(.*_)?elapsed(_.*)?|time_.*_s")
_VALUE = re.compile(
    r"(.*_)?(loss|score|error|objective|fitness|metric|reward|acc|accuracy|auc|rmse|mse|mae)_?\d*"
    r"|values?(_\d+)?|target|result|obj|fun|fval|fx|f_x|f_x_y"
)
# Names that coordinates have too, such as a reaction's time or an SVM's cost.
_MAYBE_RECORD = re.compile(r"t|time|duration|seconds|step|epoch|round|batch|std|sem|count")
_MAYBE_VALUE = re.compile(r"z|f|cost|yield|output|response|outcome")

# How Optuna, MLflow and Ray Tune mark parameters. scikit-learn's `param_` is too common a start
# to go by, unless its timings are there too.
_PARAMETER = re.compile(r"(params[_. ]|config[/.]).+", re.IGNORECASE)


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


def words(name: str) -> str:
    """A column's name in lower case, with underscores between its words."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def columns_of(sheet: Sheet, x: list[int], y: int | None) -> tuple[list[int], int]:
    """The places of the coordinates and of the value, given those that the user named."""
    names = [words(name) for name in sheet.names]
    kept = [c for c in range(len(names)) if c == y or not _is_index(sheet, names, c)]
    marked = x or [
        c
        for c, name in enumerate(sheet.names)
        if c != y
        and (_PARAMETER.match(name) or (name[:6] == "param_" and "mean_fit_time" in names))
    ]
    if marked:
        y = _value_beside(sheet, names, [c for c in kept if c not in marked]) if y is None else y
        for c in [] if x else marked:
            if not sheet.has_numbers(c):
                raise _doubt(sheet, c, "holds no numbers", marked, y)
        return marked, y
    if len(kept) < 2:
        raise InputError(
            f"{sheet.path} has one column besides any index, but a sample needs x columns and then "
            "y, separated by commas, semicolons, tabs or spaces; --x and --y name them"
        )
    if y is None and (y := sheet.find("y")) is not None:
        kept = _around_y(sheet, names, kept, y)
    y = _last_or_only(sheet, names, kept) if y is None else y
    x = [c for c in kept if c != y]
    doubts = {c: doubt for c in x if (doubt := _against_coordinate(sheet, names, x, c))}
    if doubts:
        c, doubt = next(iter(doubts.items()))
        raise _doubt(sheet, c, doubt, [c for c in x if c not in doubts], y)
    return x, y


def _value_beside(sheet: Sheet, names: list[str], rest: list[int]) -> int:
    """The value, where the coordinates are known."""
    numeric = [c for c in rest if sheet.has_numbers(c)]
    for name in ("y", "value"):
        if len(found := [c for c in rest if names[c] == name]) == 1:
            return found[0]
    if len(numeric) == 1:
        return numeric[0]
    if not numeric:
        raise InputError(f"{sheet.path} has no column of numbers left for the value")
    likely = sorted(numeric, key=lambda c: (names[c][:9] != "mean_test", not _is(_VALUE, names[c])))
    raise _rivals(sheet, likely[0], likely[1])


def _around_y(sheet: Sheet, names: list[str], kept: list[int], y: int) -> list[int]:
    """The columns up to y. If it is the first, all."""
    before = [c for c in kept if c < y]
    after = [c for c in kept if c > y and sheet.has_numbers(c)]
    spatial = (before and names[before[-1]] == "x") or (after and {"x", "z"} <= set(names))
    if spatial and (third := [c for c in after + before if names[c] != "x"]):
        raise _rivals(sheet, y, third[0], "y could be a coordinate, so ")
    if not before:
        return kept
    numbered = all(_is(_NUMBERED, names[c]) for c in before)
    for c in after:
        known = any(_is(kind, names[c]) for kind in (_RECORD, _CLOCK, _MAYBE_RECORD, _VALUE))
        if _is(_NUMBERED, names[c]) or not (numbered or known):
            raise _doubt(sheet, c, "follows y, and could be a coordinate or a note", before, y)
    return [*before, y]


def _last_or_only(sheet: Sheet, names: list[str], kept: list[int]) -> int:
    """The value, where no column is named y."""
    *before, last = kept
    unnumbered = [c for c in kept if not _is(_NUMBERED, names[c])]
    if _is(_NUMBERED, names[last]):
        if len(unnumbered) == 1 and _is(_VALUE, names[unnumbered[0]]):
            return unnumbered[0]
        if unnumbered:
            likely = [c for c in unnumbered if sheet.has_numbers(c)] or unnumbered
            raise _rivals(sheet, likely[-1], last)
        sheet.warn(f"no column is named y, so {sheet.names[last]!r} is read as the value")
    rivals = [c for c in before if _is(_VALUE, names[c])]
    if not rivals and not _is(_VALUE, names[last]):
        if not _is(_MAYBE_VALUE, names[last]):
            rivals = [c for c in before if _is(_MAYBE_VALUE, names[c])]
        # Only names such as x1, x2 for all the others say that the last is the value.
        numeric = [c for c in before if sheet.has_numbers(c)]
        series = {re.sub(r"\d+$", "#", names[c]) for c in before}
        known = (len(series) == 1 and series.pop().endswith("#")) or [names[c] for c in before] == [
            "x"
        ]
        if _is(_RECORD, names[last]) or not (known or _is(_MAYBE_VALUE, names[last])):
            rivals = rivals or [c for c in numeric if c in unnumbered][:1] or numeric[:1]
    if rivals:
        raise _rivals(sheet, rivals[-1], last)
    return last


def _against_coordinate(sheet: Sheet, names: list[str], x: list[int], c: int) -> str | None:
    """Why a column that stands among the coordinates may not be one."""
    if _is(_NUMBERED, names[c]):
        return None
    if not sheet.has_numbers(c):
        return "holds no numbers"
    if _is(_VALUE, names[c]):
        return "could be a result or a coordinate"
    numbers = _numbers(sheet, c)
    if _counts(numbers) and not all(_counts(_numbers(sheet, other)) for other in x):
        return "counts the rows, and could be an index or a coordinate"
    suspect = _rises(numbers) or any(_is(_NUMBERED, names[other]) for other in x)
    if (
        _is(_RECORD, names[c])
        or _is(_CLOCK, names[c])
        or _is_timestamp(numbers)
        or (_is(_MAYBE_RECORD, names[c]) and suspect and len(x) > 1)
    ):
        return "could be a record of the run or a coordinate"
    return None


def _is_index(sheet: Sheet, names: list[str], c: int) -> bool:
    """Tell whether both its name and its cells show that a column only labels the rows."""
    # R calls an index X when it has read the file and written it again.
    from_r = names[c] == "x" and names[c + 1 : c + 2] in (["x0"], ["x1"])
    if not (from_r or _is(_COUNTER, names[c])):
        return False
    cells, numbers = sheet.columns[c], _numbers(sheet, c)
    whole = not (numbers % 1 > 0).any()
    # Rows may have been filtered, so a key need not be consecutive.
    return _is_consecutive(numbers) or (
        _is(_KEY, names[c]) and whole and len({*cells}) == len(cells)
    )


def _is(kind: re.Pattern[str], name: str) -> bool:
    return kind.fullmatch(name) is not None


def _numbers(sheet: Sheet, c: int) -> Floats:
    """A column's numbers, with NaN for all else."""
    numbers = np.array([to_number(cell) for cell in sheet.columns[c]], dtype=float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _is_consecutive(numbers: Floats) -> bool:
    return len(numbers) > 2 and numbers[0] % 1 == 0 and bool((np.diff(np.sort(numbers)) == 1).all())


def _rises(numbers: Floats) -> bool:
    """Tell whether more numbers go one way than would by chance."""
    return len(numbers) > 7 and bool(abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1)


def _counts(numbers: Floats) -> bool:
    return _is_consecutive(numbers) or (_rises(numbers) and not (numbers % 1).any())


def _is_timestamp(numbers: Floats) -> bool:
    """Tell whether all are seconds, or thousandths of them and so on, from 2001 to 2065."""
    low, high = numbers.min(), numbers.max()
    near = low < high < 1.1 * low
    return bool(near and any(unit <= low <= 3 * unit for unit in (1e9, 1e12, 1e15, 1e18)))


def _rivals(sheet: Sheet, one: int, other: int, since: str = "") -> InputError:
    a, b = sheet.names[one], sheet.names[other]
    return InputError(
        f"{sheet.path}: {since}the value could be {a!r} or {b!r}; choose with "
        f"--y {shlex.quote(a)} or --y {shlex.quote(b)}, and name the coordinates with --x"
    )


def _doubt(sheet: Sheet, c: int, doubt: str, x: list[int], y: int) -> InputError:
    others = [sheet.names[other] for other in x if other != c and sheet.has_numbers(other)]
    listed = shlex.quote(",".join(others)) if 0 < len(others) <= 20 else "NAME,..."
    return InputError(
        f"{sheet.path}: column {sheet.names[c]!r} {doubt}; name the columns to take, with or "
        f"without it, as in --x {listed} --y {shlex.quote(sheet.names[y])}"
    )
