"""What a table's cell means: a number, a gap, or text that a spreadsheet must not run."""

import math
import re
import unicodedata

_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"})
_FORMULA = re.compile(r"'*[\s]*[=+\-@]")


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
