"""The `.info` index files of COCO, which early versions of IOHprofiler wrote too."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from optscout.errors import InputError
from optscout.formats.logs import Notes

# An interrupted logger leaves no newline, so the next header can start in the middle of a line.
_HEADER = re.compile(r"(?:suite\s*=[^,\n]*,\s*)?funcId\s*=")
_FIELD = re.compile(r"""(\w+)\s*=\s*(?:(['"])(.*?)\2(?=\s*(?:,\s*\w+\s*=|,?\s*$|%))|([^,]*))""")
_ITEM = re.compile(r"(\d+)\s*:\s*([\d.e+]+)\s*\|\s*(\S*)", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|[\\'])")


class Item(NamedTuple):
    """A run as the index lists it. `evaluations` is None if the run never finished."""

    instance: int
    evaluations: int | None
    value: str


@dataclass(frozen=True)
class Entry:
    """One header with its list of runs. Keys of `fields` are in lower case."""

    fields: dict[str, str]
    function: str
    dimension: int
    data_path: str
    items: tuple[Item, ...]


def read_entries(text: str, name: str, notes: Notes) -> list[Entry]:
    """Read the entries of one `.info` file. A file of another kind has none."""
    if re.search(r"indicator\s*=|suite\s*=\s*.bbob-biobj", text):
        raise InputError(f"{name} holds multi-objective runs; only single objectives are supported")
    starts = [match.start() for match in _HEADER.finditer(text) if not _in_comment(text, match)]
    entries = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        header, *lines = text[start:end].split("\n")
        fields = {
            key.lower(): _unescape(quoted) if quote else bare.strip()
            for key, quote, quoted, bare in _FIELD.findall(header)
        }
        function, dimension = fields.get("funcid", ""), fields.get("dim", "")
        listed = _listed_runs(lines)
        if not listed or not function or not dimension.isdecimal():
            notes.add("incomplete index entries are left out", name)
            continue
        function = str(int(function)) if function.isdecimal() else function
        entries += [Entry(fields, function, int(dimension), *runs) for runs in listed]
    return entries


def _in_comment(text: str, match: re.Match[str]) -> bool:
    return text.startswith("%", text.rfind("\n", 0, match.start()) + 1)


def _listed_runs(lines: list[str]) -> list[tuple[str, tuple[Item, ...]]]:
    """Each data path below a header, with the items that follow it."""
    data = [line for line in lines if not line.lstrip().startswith("%")]
    if not "".join(data).strip():  # The newline after the comment can be missing too.
        data = re.findall(r"data_f\d+\S*\.dat\s*,.*", "\n".join(lines))
    listed: list[tuple[str, list[Item]]] = []
    for part in map(str.strip, ",".join(data).split(",")):
        if part.lower().endswith(".dat"):
            listed.append((part, []))
        elif listed and (item := _item(part)):
            listed[-1][1].append(item)
    return [(path, tuple(items)) for path, items in listed]


def _item(part: str) -> Item | None:
    if finished := _ITEM.match(part):
        with suppress(ValueError, OverflowError):
            return Item(int(finished[1]), min(int(float(finished[2])), 2**62), finished[3])
    started = re.match(r"(\d+)(:|$)", part)
    return Item(int(started[1]), None, "") if started else None


def _unescape(text: str) -> str:
    """Undo the escapes that cocopp, which reads a field as a Python literal, would undo."""
    return _ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if len(m[1]) > 1 else m[1], text)
