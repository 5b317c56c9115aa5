"""A result in a few lines, for a terminal and for a notebook."""

import math
from html import escape
from typing import Any

from optscout.session.explain.explanation import Explanation

_MOST_ROWS, _MOST_MINIMA = 30, 3


def as_text(result: Any, explanation: Explanation) -> str:
    head, rows, notes = _parts(result, explanation)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = (
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )
    return "\n".join([head, *table, *notes])


def as_html(result: Any, explanation: Explanation) -> str:
    head, rows, notes = _parts(result, explanation)
    table = "".join(
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th", *["td"] * len(rows)], strict=False)
    )
    below = "<br>".join(map(escape, notes))
    # The classes keep a notebook from reading a name with dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(head)}</p>'
        f"<table>{table}</table><p>{below}</p></div>"
    )


def _parts(result: Any, explanation: Explanation) -> tuple[str, list[list[str]], list[str]]:
    """A headline, a table with its header, and remarks."""
    error = f" ± {result.fun_error:.2g}" if math.isfinite(result.get("fun_error", math.nan)) else ""
    count = f"{result.nfev:,} evaluation{'s' * (result.nfev != 1)}"
    if math.isnan(result.fun):
        return f"No value after {count}. {result.message}", [], []
    head = f"Best value {result.fun:.8g}{error} after {count}. {result.message}"
    columns = {"parameter": explanation.names, "x": _cells(result.x, 7)}
    if "residuals" in result:
        columns["standard error"] = _cells(result.errors, 2)
    columns["sensitivity"] = _cells(result.sensitivity.parameters, 2)
    rows, notes = [list(columns), *map(list, zip(*columns.values(), strict=True))], []
    if len(rows) > _MOST_ROWS + 1:
        rows, notes = rows[: _MOST_ROWS + 1], [f"And {len(rows) - _MOST_ROWS - 1} more parameters."]
    for name, gain in list(result.sensitivity.limits.items())[:_MOST_ROWS]:
        worth = f": relaxing it gains {gain:.3g} per unit" * (not math.isnan(gain))
        notes.append(f"At its limit: {name}{worth}.")
    if len(found := result.minima) > 1:
        values = ", ".join(f"{each.fun:.6g}" for each in found[:_MOST_MINIMA])
        notes.append(f"{len(found)} local minima: {values}{', …' if found[_MOST_MINIMA:] else '.'}")
    notes += [f"{field}: {text}." for field, text in result.notes.items() if field != "jac"]
    return head, rows, notes


def _cells(numbers: Any, digits: int) -> list[str]:
    values = numbers.values() if isinstance(numbers, dict) else numbers.tolist()
    return [
        ("unknown" if math.isnan(v) else f"{v:.{digits}g}") if isinstance(v, float) else str(v)
        for v in values
    ]
