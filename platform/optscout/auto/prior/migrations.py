"""Learned policies of the second format, which held only basins of solutions with a curvature."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from optscout.auto.prior.file import Number, Point, Prior


class _Basin(BaseModel):
    solutions: list[Point] = Field(min_length=1)
    values: list[Number]
    curvature: list[Point] | None = None


class _Second(BaseModel):
    provenance: dict[str, Any]
    basins: list[_Basin] = Field(min_length=1)


def from_second(content: bytes) -> Prior:
    """It kept no order, so the basins take turns."""
    old = _Second.model_validate_json(content)
    placed = [
        (j / len(basin.solutions), {"basin": i, "x": x, "value": y, "curvature": basin.curvature})
        for i, basin in enumerate(old.basins)
        for j, (x, y) in enumerate(zip(basin.solutions, basin.values, strict=False))
    ]
    size = np.abs(old.basins[0].solutions[0])
    return Prior.model_validate({
        "provenance": old.provenance,
        "log": [False] * len(size),
        "step": (0.1 * np.where(size > 0, size, size.max() or 1.0)).tolist(),
        "problems": [problem for _, problem in sorted(placed, key=lambda pair: pair[0])],
    })  # fmt: skip
