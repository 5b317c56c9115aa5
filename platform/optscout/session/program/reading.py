"""Finds a value in what a program wrote. What could be misread is refused, with the reason."""

import csv
import json
import math
import re
import reprlib
from collections import deque
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

# Fortran writes D for E, and leaves out the letter before an exponent of three digits.
_FORTRAN = r"[0-9]?\.[0-9]{4,}[-+][0-9]{3}(?![0-9.])"
_NUMBER = re.compile(rf"[-+−]?(?:{_FORTRAN}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eEdD][-+−]?[0-9]+)?)")
# One number in some notation, or two: 1,5 and 1,234.5 and 1.234,5 and 1'000 and 1.#INF and 2×10^3.
_DOUBTFUL = re.compile(
    r"(?<![\d.])(?:\d+(?:[,'’_\u00a0\u202f\u2009]\d+)+(?:\.\d+)?|\d{1,3}(?:\.\d{3})+,\d+(?![\d.])"
    r"|1\.#\w+|0[xX][\da-fA-F.]+|[\d.]+ ?(?:[×x*·] ?10(?:\^|\*\*|[⁻⁰¹²³⁴-⁹])|\*\^)\S+"
    r"|[\d.]+(?:e[-+]?\d+)?[-+][\d.]+(?:e[-+]?\d+)?[ij]\b|\d+\.\d+[-+]\d{3}(?![\d.]))"
)
_NO_NUMBER = r"(?<![^\W_])[-+]?(?i:nan[qs]?|inf(?:inity)?|n/?a|null|none|undefined)(?![^\W_])"
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PARTS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*]|\(\?(?!P<)|.", re.DOTALL)  # Of a pattern.


class UnreadableError(ValueError):
    """The text holds no value, or none that is beyond doubt."""


def value_in(text: str, name: str | None, pattern: str | None, vector: bool = False) -> Any:
    """The last value that `pattern` finds, or else that goes by `name`, or else the last line.

    A `vector` is a list of all such values.
    """
    text = "\n".join(line for line in _COLOUR.sub("", text).splitlines() if line.strip())
    if pattern is not None:
        found = _matches(text, pattern, vector)
    elif name is not None:
        found = _named(text, name, vector)
    else:
        found = text.splitlines()
    if not found:
        if (
            name
            and not pattern
            and (near := re.search(rf"(?i).{{0,40}}\b{re.escape(name)} *[=:].{{0,40}}", text))
        ):
            raise UnreadableError(f"it holds no value; to read {near[0]!r}, give a pattern")
        raise UnreadableError("it holds no value")
    if vector:
        words = (word for each in found for word in re.split(r"[,;]?\s+", each.strip(" \t[]()")))
        return [number(word) for word in words if word]
    return number(found[-1])


def number(word: str) -> float:
    bare = word.strip().rstrip(",;")
    if not _NUMBER.fullmatch(bare):
        doubt = "; write it with a decimal point alone" * bool(_DOUBTFUL.search(bare))
        raise UnreadableError(f"{word.strip()[:80]!r} is not a number{doubt}")
    bare = bare.lower().replace("d", "e").replace("−", "-")
    if not math.isfinite(value := float(re.sub(r"(?<=\d)(?=[-+])", "e", bare))):
        raise UnreadableError(f"{bare} is infinite")
    return value


def columns(text: str, names: list[str], every: bool = False) -> dict[str, list[str]] | None:
    """The cells under the last header that has all these names or, with `every`, under each."""
    lines = text.splitlines()
    starts = [i for i, line in enumerate(lines) if names[0].lower() in line.lower()]
    for start, separator in product(reversed(starts), ",;\t"):
        with suppress(csv.Error):
            rows = (lines[i] for i in range(start, len(lines)))
            table = csv.reader(rows, delimiter=separator, skipinitialspace=True)
            header = [cell.strip(" #") for cell in next(table)]
            spelled = {name.lower(): name for name in names if name not in header}
            header = [cell if cell in names else spelled.get(cell.lower(), cell) for cell in header]
            if set(names) <= set(header) and not any(map(_NUMBER.fullmatch, header)):
                cells = _cells([row for row in table if "".join(row).strip()], header, names)
                above = every and columns("\n".join(lines[:start]), names, every)
                return {name: above[name] + cells[name] for name in names} if above else cells
    return None


def _cells(rows: list[list[str]], header: list[str], names: list[str]) -> dict[str, list[str]]:
    for row in rows:
        if len(row) < len(header) or "".join(row[len(header) :]).strip():
            raise UnreadableError(f"the row {reprlib.repr(row)} does not fit its header")
    for name in names:
        if header.count(name) > 1:
            raise UnreadableError(f"two columns are called {name}")
    return {name: [row[header.index(name)] for row in rows] for name in names}


def _named(text: str, name: str, vector: bool) -> list[str]:
    """From JSON, from `name = value` or `name: value`, or from a table's column."""
    text = _without_json(text, name)
    # The name begins its line or follows a value, so that "mass" is not found in "total mass".
    label = (
        rf"""(?:^|[^\w\s.-]|\d\S*[ \t])[ \t]*(?<![\w.-]){re.escape(name)}["']?[ \t]*[=:][ \t]*"""
    )
    if found := re.findall(f"(?={label}(.*))", text, re.MULTILINE):
        if vector:
            return list(found)
        last = found[-1].lstrip("\"'")
        whole = _DOUBTFUL.match(last.lstrip("-+−")) and not re.match(f".?{_FORTRAN}", last)
        return [last if whole else re.split(r"""[\s,;}"']""", last)[0]]
    if table := columns(text, [name]):
        return table[name]
    words = text.split()
    return words if (vector or len(words) == 1) and all(map(_NUMBER.fullmatch, words)) else []


def _without_json(text: str, name: str) -> str:
    """Each JSON object becomes `name = value`, so that none of its inner keys passes for `name`."""
    parts, done = [], 0
    for opening in re.finditer(r'^[ \t]*(?=\{\s*")', text, re.MULTILINE):
        if opening.start() >= done:
            with suppress(ValueError, RecursionError):
                found, end = json.JSONDecoder().raw_decode(text, opening.end())
                parts.append(text[done : opening.start()])
                done = end
                with suppress(KeyError, TypeError):
                    for key in [name] if name in found else name.split("."):
                        found = found[key]
                    parts.append(f"{name} = {json.dumps(found)} ")
    return "".join([*parts, text[done:]])


def _matches(text: str, pattern: str, every: bool) -> list[str]:
    """What the pattern's group takes, unless the pattern has passed over a later value."""
    matches = (m for m in re.finditer(pattern, text, re.MULTILINE) if m[1] is not None)
    taken = deque(matches, maxlen=None if every else 1)
    starts = {match.start() for match in taken}
    for loose, overrules in _loosened(pattern):
        for match in loose.finditer(text, taken[-1].start() if taken and not every else 0):
            inside = not every and bool(taken) and match.start() < taken[-1].end()
            if match[1] is not None and (overrules or not (inside or match.start() in starts)):
                number(match[1])
                raise UnreadableError(f"the pattern does not match the value {match[1][:80]!r}")
    return [_whole(match) for match in taken]


def _whole(match: re.Match[str]) -> str:
    """The number of which the group may have taken a part, such as 1.5 of -1.5e-03.

    What the pattern spells out beside its group, as in `(\\d+),` or `-(\\d+)`, is not part of it.
    """
    before, group, after = _split(match.re.pattern)
    word = match[1].strip()
    if not word or len(word.split()) > 1 or re.fullmatch(r"\.\{\d+}", group):
        return word
    text, start = match.string, match.start(1) + match[1].index(word)
    end = start + len(word)
    free_left = match.start() == start or before.endswith(("*", "+", "?"))
    free_right = match.end() == end or re.match(r"\.|\\[SDWw]|\[\^", after)
    low = max(start - 60, 0) if free_left else start
    near = text[low : end + 60 if free_right else end]
    numbers = [m for m in _NUMBER.finditer(near) if low + m.start() < end and low + m.end() > start]
    for doubt in _DOUBTFUL.finditer(near):
        touches = low + doubt.start() < end and low + doubt.end() > start
        if touches and not any(
            m.end() >= doubt.end() and m.start() <= doubt.start() for m in numbers
        ):
            return doubt[0]
    if len(numbers) != 1 or low + numbers[0].start() > start or low + numbers[0].end() < end:
        return word
    at = low + numbers[0].start()
    is_hyphen = 0 < at < start and text[at - 1].isalpha()
    return numbers[0][0].lstrip("-+") if is_hyphen else numbers[0][0]


@cache
def _loosened(pattern: str) -> list[tuple[re.Pattern[str], bool]]:
    """Patterns for what may stand where the value should, and whether each overrules a match."""
    before, _, after = _split(pattern)
    labelled = re.search(r"[=:](?:(?: |\\s|\[ \\t])[*+?]?)*$", before)
    worded = any(part.isalpha() for part in _PARTS.findall(before))
    forms = [(_NO_NUMBER, after, True), *[(_NO_NUMBER, "", True)] * bool(labelled)]
    if labelled or worded:
        forms.append((r"\S*" if labelled else rf"\*{{3,}}|{_NUMBER.pattern}", after, False))
    loosened = []
    for group, rest, overrules in forms:
        with suppress(re.error):  # The group lies within another, which the rest would close.
            gap = r"[ \t]*" * bool(before)
            loosened.append((re.compile(f"{before}{gap}({group}){rest}", re.MULTILINE), overrules))
    return loosened


@cache
def _split(pattern: str) -> tuple[str, str, str]:
    """What stands before the pattern's one group, in it, and after it."""
    parts = _PARTS.findall(pattern)
    end = start = parts.index("(")
    depth = 1
    while depth and end + 1 < len(parts):
        end += 1
        depth += parts[end].startswith("(") - (parts[end] == ")")
    return "".join(parts[:start]), "".join(parts[start + 1 : end]), "".join(parts[end + 1 :])
