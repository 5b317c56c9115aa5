"""Journals of the first format, as lines of today's.

That format named only the bounds. It held constraints as g ≤ 0 and h = 0, with their limits taken
off, and repeats as points that differ in their last digits.
"""

from pathlib import Path
from typing import Any

import numpy as np

from optscout.errors import InputError

_AS_THEY_ARE = [[[None], [0.0]], [[0.0], [0.0]]]


def from_first(
    path: Path, lines: list[tuple[int, Any]], today: dict[str, Any] | None
) -> list[tuple[int, Any]]:
    """`today` is the header of the call that goes on with the file, whose limits are assumed."""
    later = (i for i, (_, line) in enumerate(lines) if i and "optscout_journal" in (line or ()))
    end = next(later, len(lines))
    (number, old), rest = lines[0], lines[1:end]
    rest = [(n, line) for n, line in rest if not isinstance(line, dict) or "x" in line]
    objects = [line for _, line in rest if isinstance(line, dict)]
    limited = any(line.keys() & {"inequalities", "equalities"} for line in objects)
    flags, worked = [False] * len(old["bounds"]), any(line.get("y") is not None for line in objects)
    header = old | {"names": [], "integer": flags, "log": flags, "values": {}, "choices": {}}
    header |= {"linear": None, "limits": {}, "constraints": _AS_THEY_ARE * limited}
    header["noisy"] = any(line.get("stage") in ("response-surface", "repeats") for line in objects)
    if worked:
        header["residuals"] = any("residuals" in line for line in objects)
    if today is not None and len(today["names"]) == len(flags):
        header["names"] = today["names"]
    if today is not None and (limited or not worked):
        header["constraints"] = today["constraints"]
    stage, answer, after_extra = "", None, False
    for line in objects:
        stage = line.get("stage", stage)
        if line.get("extra") or after_extra:
            line["stage"] = "extra" if line.get("extra") else stage
        after_extra = bool(line.get("extra"))
        if stage == "repeats" and not after_extra:
            line["x"] = answer = answer or line["x"]
            line["fresh"] = True
        else:
            answer = answer if after_extra else None
        if limited and line.get("y") is not None:
            g, h = (
                np.array(line.get(key, []), dtype=float) for key in ("inequalities", "equalities")
            )
            line["constraints"] = _raw(path, g, h, header["constraints"])
    return [(number, header), *rest, *lines[end:]]


def _raw(path: Path, g: Any, h: Any, limits: list[Any]) -> list[list[float]]:
    """Each constraint's values. One whose limits are single numbers may have had several."""
    pairs = [np.array(pair, dtype=float) for pair in limits]
    for sizes in _sizes(pairs, len(g), len(h)):
        found, left, level = [], g, h
        for pair, size in zip(pairs, sizes, strict=True):
            low, high = np.broadcast_to(pair, (2, size))
            equal = low == high
            below, above = ~np.isnan(low) & ~equal, ~np.isnan(high) & ~equal
            under, over, left = np.split(left, np.cumsum([below.sum(), above.sum()]))
            c, from_above = np.zeros(size), np.zeros(size)
            c[below], from_above[above] = low[below] - under, high[above] + over
            both = below & above
            if (np.abs(c - from_above) > 1e-9 * (high - low + np.abs(c)))[both].any():
                break
            c = np.where(above & ~(both & (c - low < high - c)), from_above, c)
            c[equal], level = low[equal] + level[: equal.sum()], level[equal.sum() :]
            found.append(c.tolist())
        else:
            return found
    raise InputError(
        f"the journal {path} was made with other residuals or constraints; name a new file"
    )


def _sizes(pairs: list[Any], inequalities: int, equalities: int) -> Any:
    """Every way in which the constraints could have given so many values."""
    if not pairs:
        yield from [()] * (inequalities == equalities == 0)
        return
    (low, high), rest = pairs[0], pairs[1:]
    equal = int((low == high).sum())
    sides = int((~np.isnan(pairs[0])).sum()) - 2 * equal
    for times in range(inequalities + equalities + 1) if len(low) == 1 else [1]:
        if times * sides <= inequalities and times * equal <= equalities:
            for others in _sizes(rest, inequalities - times * sides, equalities - times * equal):
                yield (times * len(low), *others)
