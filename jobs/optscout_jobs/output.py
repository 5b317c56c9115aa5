"""Printing results: a table for people, or JSON for programs."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer
from rich.cells import cell_len

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


def print_json(value: object) -> None:
    print(json.dumps(_strict(value), indent=1, allow_nan=False))


def print_rows(rows: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    """Print rows that share their keys. Cells are never wrapped or cut, so `grep` finds them."""
    if as_json:
        print_json(rows)
        return
    columns = []
    for name in rows[0] if rows else ():
        cells = [name, *(_shown(row[name]) for row in rows)]
        width = max(map(cell_len, cells))
        left = any(isinstance(row[name], str) for row in rows)
        pads = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([c + p if left else p + c for c, p in zip(cells, pads, strict=True)])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def _shown(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 < abs(value) < 1e12 else f"{value:.6g}"
    return "".join(c if c.isprintable() else " " for c in str(value))


def _strict(value: object) -> object:
    """JSON has no NaN or infinity."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
