"""Weka's ARFF files as frames."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import arff
import pandas as pd

from optscout.errors import InputError
from optscout.formats.text import read_text, write_text

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
# What matches the group is kept. A name may hold an unquoted %, as in "a%20b".
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_HEADER_COMMENT = re.compile(rf"(^\s*@\w+\s+[^\s'\"%]\S*|{_QUOTED})|%.*")
_ROW_COMMENT = re.compile(rf"({_QUOTED})|(?:(?<!\S)%.*|%[^,]*$)")


def read_arff(path: Path, required: Sequence[str]) -> pd.DataFrame:
    """Read a file whose attributes include `required`, and give those that exact spelling."""
    try:
        content = arff.load(map(_plain, re.split("\r\n?|\n", read_text(path))))
    except (arff.ArffException, ValueError, TypeError) as error:
        raise InputError(f"{path} is not valid ARFF: {error}") from error
    names = [name for name, _ in content["attributes"]]
    respelled = {name.lower(): name for name in required if name not in names}
    names = [respelled.pop(name.lower(), name) for name in names]
    if lacking := [name for name in required if name not in names]:
        raise InputError(f"{path} has no attribute {lacking[0]!r}")
    if not content["data"]:
        raise InputError(f"{path} has no rows")
    frame = pd.DataFrame(content["data"], columns=names)
    kinds = [kind for _, kind in content["attributes"]]
    numeric = [
        n for n, kind in zip(names, kinds, strict=True) if kind in ("NUMERIC", "REAL", "INTEGER")
    ]
    return frame.astype(dict.fromkeys(numeric, float))


def write_arff(
    path: Path, relation: str, frame: pd.DataFrame, nominal: Mapping[str, Sequence[str]]
) -> None:
    """Write a frame. Columns that are neither numeric nor `nominal` are strings."""
    # liac-arff's writer leaves "?" and names with braces unquoted, and cannot read them back.
    lines = [f"@RELATION {_word(relation)}", ""]
    for name in frame.columns:
        if name != name.strip("'\"") or name.translate(_ESCAPES) != name:
            raise InputError(f"ARFF cannot hold the attribute name {name!r}")
        kind = "NUMERIC" if pd.api.types.is_numeric_dtype(frame[name]) else "STRING"
        if name in nominal:
            kind = f"{{{', '.join(nominal[name])}}}"
        lines.append(f"@ATTRIBUTE {_word(name)} {kind}")
    lines += ["", "@DATA"]
    lines += (",".join(map(_value, row)) for row in frame.itertuples(index=False, name=None))
    write_text(path, "\n".join(lines) + "\n")


def _plain(line: str) -> str:
    """Weka allows a comment after any line, and a tab after a keyword. liac-arff does not."""
    is_header = line.lstrip().startswith("@")
    if "%" in line:
        comment = _HEADER_COMMENT if is_header else _ROW_COMMENT
        line = comment.sub(lambda found: found[1] or "", line).rstrip()
    return " ".join(line.replace("\t", " ").split(None, 1)) if is_header else line


def _value(value: object) -> str:
    if isinstance(value, str):
        return _word(value)
    return "?" if value != value else str(value)


def _word(text: str) -> str:
    return text if re.fullmatch(r"[\w./-]+", text) else f"'{text.translate(_ESCAPES)}'"
