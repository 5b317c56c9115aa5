"""Reading and writing text files, and what a table's cell means: a number, a gap or a name."""

import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from optscout.errors import InputError

MAX_TEXT_BYTES = 128 * 2**20

_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"})
_FORMULA = re.compile(r"'*[\s]*[=+\-@]")


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file of at most `MAX_TEXT_BYTES`."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            # A pipe has no size to ask for, so the read is bounded too.
            data = b"" if size > MAX_TEXT_BYTES else file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if max(size, len(data)) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    advice = "save it as UTF-8 text (in a spreadsheet, as 'CSV UTF-8')"
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; {advice}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: holds a NUL character; {advice}")
    return text


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, making its folder if need be."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def some(names: Sequence[object], most: int = 3, *, quote: bool = True) -> str:
    """Quote the first few names for a message, and count the rest."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr if quote else str, names[:most])) + rest


def is_missing(cell: str) -> bool:
    """Tell whether `cell` is one of the usual spellings of a missing value."""
    return cell.lower() in _MISSING


def to_number(cell: str) -> float | None:
    """Read a number with a decimal point or comma. A gap is NaN, and anything else None."""
    if is_missing(cell):
        return math.nan
    if "_" in cell:  # Python would read the name 1_2 as twelve.
        return None
    try:
        return float(cell.replace(",", ".").replace("−", "-").replace("∞", "inf"))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """Tell whether `cell` spells out a number, rather than text or a gap."""
    return not is_missing(cell) and to_number(cell) is not None


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def to_name(cell: str) -> str:
    """Undo `protect`, and spell accents and spaces so that names that look equal are equal."""
    guarded = cell.startswith("'") and _FORMULA.match(cell)
    return unicodedata.normalize("NFC", cell[1:] if guarded else cell).replace("\xa0", " ")
