"""A table as people save it: its layout, and its columns with errors that point at the cell."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.errors import DataWarning, InputError
from optscout.formats.text import is_missing, is_number, read_text, to_name, to_number

# What pandas, readr and Excel call a column that had no name when they read it.
_UNNAMED = re.compile(r"|unnamed: \d+(\.\d+)?|\.\.\.1", re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
# One mark before exactly three digits may be a decimal mark or a thousands separator.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")

# The layout is judged from this many rows at the top. Every row is then held to it.
_TOP_ROWS = 200
# Excel's note of the separator, and the fence around a table copied from a web page.
_NOT_A_ROW = re.compile(r"sep=.?|```\w*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A rectangular table of text.

    Attributes
    ----------
    names : list of str
        The header. Columns of a table without one are named by their position, from 1.
    lines : list of int
        The line of the file that holds each row.
    labels : sequence of str, or None
        The unnamed index column that pandas or R wrote. It is not among `columns`.
    """

    path: Path
    names: list[str]
    columns: list[Sequence[str]]
    lines: list[int]
    labels: Sequence[str] | None
    has_header: bool
    separator: str

    def find(self, *names: str) -> int | None:
        """Return the place of the column with the first of these names, in any letter case."""
        for name in names:
            places = [place for place, own in enumerate(self.names) if own.lower() == name]
            if len(places) > 1:
                raise InputError(f"{self.path} has {len(places)} columns named {name!r}")
            if places:
                return places[0]
        return None

    def texts(self, column: int) -> list[str]:
        """Return a column of names, none of them blank, and warn of one spelled two ways."""
        names = [to_name(cell) for cell in self.columns[column]]
        if "" in names:
            raise self.fault(names.index(""), column, "a name is needed")
        first_spelling: dict[str, str] = {}
        for name in dict.fromkeys(names):
            key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if (twin := first_spelling.setdefault(key, name)) != name:
                self.warn(f"{twin!r} and {name!r} are read as two different names")
                break
        return names

    def has_numbers(self, column: int) -> bool:
        """Tell whether any cell of a column is a number."""
        return any(map(is_number, self.columns[column]))

    def numbers(self, column: int) -> Floats:
        """Return a column of numbers, with NaN for gaps."""
        cells = self.columns[column]
        values = [to_number(cell) for cell in cells]
        if None in values:
            row = values.index(None)
            grouped = _GROUPED.fullmatch(cells[row])
            cause = "write it without thousands separators" if grouped else "a number is needed"
            raise self.fault(row, column, cause)
        self._refuse_ambiguous_marks(column)
        return np.array(values, dtype=np.float64)

    def require(self, column: int, valid: Bools, cause: str) -> None:
        """Refuse the first cell of a column that is not `valid`."""
        if not valid.all():
            raise self.fault(int(np.argmin(valid)), column, cause)

    def require_distinct(self, keys: Iterable[Hashable], what: str) -> None:
        """Refuse two rows with the same key."""
        seen: dict[Hashable, int] = {}
        for line, key in zip(self.lines, keys, strict=True):
            if seen.setdefault(key, line) != line:
                raise InputError(
                    f"{self.path}, line {line}: repeats the {what} of line {seen[key]}: {key!r}"
                )

    def fault(self, row: int, column: int, cause: str) -> InputError:
        """Make the error for one cell."""
        cell = self.columns[column][row]
        found = f"holds {cell[:60]!r}" if cell else "is empty"
        return InputError(
            f"{self.path}, line {self.lines[row]}: column {self.names[column]!r} {found}; {cause}"
        )

    def warn(self, remark: str) -> None:
        """Tell the user how something odd in this table was read."""
        warnings.warn(f"{self.path}: {remark}", DataWarning, stacklevel=4)

    def _refuse_ambiguous_marks(self, column: int) -> None:
        """Accept 1,234 or 1.234 only where other numbers show what the mark means."""
        cells = self.columns[column]
        doubtful = {cell[-4]: cell for cell in reversed(cells) if _EITHER.fullmatch(cell)}
        for mark, cell in doubtful.items():
            marks = _decimal_marks(cells) or self._table_marks
            # Semicolons come from the locales that group thousands with a point.
            customary = not marks and mark == "." and self.separator != ";"
            if marks != {mark} and not (customary and len(doubtful) == 1):
                raise self.fault(
                    cells.index(cell),
                    column,
                    f"that could mean {cell.replace(mark, '')} or {cell.replace(',', '.')}; "
                    "write it without a thousands separator, or with a fourth decimal",
                )

    @cached_property
    def _table_marks(self) -> set[str]:
        return _decimal_marks([cell for column in self.columns for cell in column])


def read_sheet(path: Path, most_rows: int | None = None) -> Sheet:
    """Read a table, setting aside its index column and refusing a row of totals."""
    header, rows, separator = read_layout(path, most_rows)
    columns: list[Sequence[str]] = list(zip(*(row.cells for row in rows), strict=True))
    names = header or [str(place + 1) for place in range(len(columns))]
    lines = [row.line for row in rows]
    _refuse_totals(path, columns, lines[-1])

    labels = None
    kept: list[int] = []
    for place, (name, cells) in enumerate(zip(names, columns, strict=True)):
        if header and not _UNNAMED.fullmatch(name):
            kept.append(place)
        elif not any(cells):
            continue
        elif not header:
            kept.append(place)
        elif not kept and are_labels(list(cells)):
            labels = cells
        else:
            raise InputError(f"{path}: column {place + 1} has values but no name in the header")
    names = [names[place] for place in kept]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{path} has {count} columns named {name!r}")
    columns = [columns[place] for place in kept]
    return Sheet(path, names, columns, lines, labels, header is not None, separator)


def _decimal_marks(cells: Sequence[str]) -> set[str]:
    """The marks that some number here uses in a way that can only be decimal."""
    return {
        mark
        for mark in ".,"
        if any(mark in cell and is_number(cell) and not _EITHER.fullmatch(cell) for cell in cells)
    }


def _refuse_totals(path: Path, columns: list[Sequence[str]], line: int) -> None:
    label = next(cells for cells in columns if cells[-1])
    if _TOTAL.fullmatch(label[-1]) and label.count(label[-1]) == 1:
        raise InputError(f"{path}, line {line}: {label[-1]!r} starts a row of totals; delete it")
    if len(label) > 5 and all(_ends_in_its_sum(cells) for cells in columns):
        raise InputError(f"{path}, line {line}: the row is the sum of those above; delete it")


def _ends_in_its_sum(cells: Sequence[str]) -> bool:
    values = np.array([to_number(cell) for cell in cells], dtype=np.float64)
    if not np.isfinite(values).all() or not values.any():
        return False
    return bool(np.isclose(values[:-1].sum(), values[-1], rtol=1e-6, atol=0))


class Row(NamedTuple):
    """A row's cells, stripped of spaces, and the line of the file where it ends."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class Layout(NamedTuple):
    """A table's column names (None without a header) and its rows, all equally long."""

    names: list[str] | None
    rows: list[Row]
    separator: str


def read_layout(path: Path, most_rows: int | None = None) -> Layout:
    """Split a file into names and rows, passing over titles and blank rows."""
    text = read_text(path)
    separator = _separator(text)
    room = most_rows and most_rows + _TOP_ROWS  # For titles and the header too.
    try:
        rows = list(islice(_rows(text, separator), room))
    except csv.Error as error:
        raise InputError(f"{path} is not a table, or a quote is left open: {error}") from error
    if not rows:
        raise InputError(f"{path} is empty")
    start = _table_start(path, rows[:_TOP_ROWS])
    has_header = _is_header(path, rows[start : start + _TOP_ROWS])
    if most_rows and (len(rows) == room or len(rows) - start - has_header > most_rows):
        raise InputError(f"{path} has more than the limit of {most_rows:,} rows")
    if not has_header:
        for row in rows[:start]:
            if len(row.filled) > 1 and not row.cells[0].startswith("#"):
                raise InputError(f"{path}, line {row.line}: the header must name every column")
        return Layout(None, _aligned(path, rows[start:], _used(rows[start].cells)), separator)

    header, body = rows[start], rows[start + 1 :]
    if not body:
        raise InputError(f"{path} has no rows below its header on line {header.line}")
    names = [to_name(cell) for cell in header.cells[: _used(header.cells)]]
    if names[0] == "#" and separator == " ":  # numpy.savetxt writes its header as a comment
        del names[0]
    if _has_row_names(body, len(names)):
        names.insert(0, "")
    return Layout(names, _aligned(path, body, len(names)), separator)


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        if any(cells) and not (not any(cells[1:]) and _NOT_A_ROW.fullmatch(cells[0])):
            yield Row(reader.line_num, cells)


def _separator(text: str) -> str:
    """Choose the separator that splits the most rows alike."""
    top = text[: 2**18]

    def agreeing(separator: str) -> int:
        try:
            rows = list(islice(_rows(top, separator), _TOP_ROWS))
        except csv.Error:
            return 0
        width = _usual_width(rows)
        # R's header is one cell short, and still counts.
        alike = sum(len(row.cells) >= max(2, width - 1) for row in rows)
        return alike if width > 1 else 0

    # Decimal commas split rows evenly too, so the comma loses ties.
    best = max("\t;,", key=agreeing)
    return best if agreeing(best) else " " if agreeing(" ") else ","


def _usual_width(rows: list[Row]) -> int:
    """The commonest number of cells, below any titles."""
    widths = Counter(len(row.cells) for row in rows[len(rows) // 2 :])
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _used(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def _table_start(path: Path, rows: list[Row]) -> int:
    """Find the header, or the first row of a table that has none."""
    width = _usual_width(rows)
    most = max(len(row.filled) for row in rows if len(row.cells) == width)
    # An index column has no name, so a header may be one short of a full row.
    enough = min(most, max(2, most - 1))
    full = [
        i
        for i, row in enumerate(rows)
        if (len(row.filled) >= enough or _names_one_column(row, most)) and not _is_remark(row)
    ]
    start = full[0] if full else 0
    for place in full:
        if any(map(is_number, rows[place].cells)) or _names_one_column(rows[start], most):
            break
        if len(rows[place].filled) > len(rows[start].filled):
            start = place
    for row in rows[:start]:
        if all(map(is_number, row.filled)):
            raise InputError(
                f"{path}, line {row.line}: has {len(row.filled)} values, but later rows have {most}"
            )
    return start


def _names_one_column(row: Row, most: int) -> bool:
    """Recognise the header of one column and an index, which is as short as a title."""
    return _used(row.cells) == most == 2 and not row.cells[0] and not is_number(row.cells[1])


def _is_remark(row: Row) -> bool:
    return row.cells[0].endswith(":")


def _is_header(path: Path, rows: list[Row]) -> bool:
    first = rows[0].filled
    numbers = [cell for cell in first if is_number(cell)]
    if not all(cell.isdigit() for cell in numbers):
        return False
    if any(not is_number(cell) and not is_missing(cell) for cell in first):
        return True
    # pandas names the columns of a bare array 0, 1, 2, ...
    if first != [str(place) for place in range(len(first))]:
        return False
    if rows[0].cells[0] and any(row.cells[0].isdigit() for row in rows[1:]) | (len(first) < 3):
        raise InputError(
            f"{path}, line {rows[0].line}: {', '.join(first)} could be column names or values; "
            "put a header of words on the first line"
        )
    return True


def _has_row_names(body: list[Row], named: int) -> bool:
    """Recognise R's `write.table`, whose header leaves out the column of row names."""
    if _used(body[0].cells) != named + 1 or _usual_width(body[:_TOP_ROWS]) <= named:
        return False
    labels = [row.cells[0] for row in body]
    return len(set(labels)) == len(labels) and are_labels(labels)


def are_labels(cells: list[str]) -> bool:
    """Tell whether a column could label rows: it holds counts or words, not measurements."""
    return all(cell.isdigit() or not is_number(cell) for cell in cells)


def _aligned(path: Path, rows: list[Row], width: int) -> list[Row]:
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            found = len(cells) if len(cells) < width else _used(cells)
            cause = (
                "is a cell missing, or is the row a note or a total?"
                if found < width
                else "does a value hold the separator without quotes, or a column lack its name?"
            )
            raise InputError(
                f"{path}, line {line}: the row that starts with {cells[0][:40]!r} has {found} "
                f"cells, but the table has {width} columns; {cause}"
            )
        del cells[width:]
    return rows
