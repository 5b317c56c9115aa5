"""The policy that `learn` writes: what each earlier problem has to teach, oldest first."""

import hashlib
import json
import re
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from optscout.arrays import Floats

Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e300, le=1e300)]
Point = Annotated[list[Number], Field(min_length=1)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Earlier(_Part):
    """One problem. Points are in the user's units, with a category as its place in `choices`.

    Attributes
    ----------
    basin : int
        The same for problems whose solutions are neighbours, and have the same categories.
    x, value : list of d floats, float
        Its result.
    noise, rise : float
        The deviation of one evaluation, and the usual rise as far from `x` as other solutions lie.
    curvature : list of shape (d, d), optional
        The Hessian in the policy's coordinates. One whose curvature is unknown has zeros.
    points, outputs : lists of shapes (n, d) and (n, m)
        Some evaluations, the best first: the residuals or else the value, then all that is limited.
    """

    basin: NonNegativeInt
    x: Point
    value: Number
    context: dict[str, Number] = {}
    noise: Number = 0.0
    rise: Number = 0.0
    curvature: list[Point] | None = None
    points: list[Point] = []
    outputs: list[Point] = []


class Prior(_Part):
    """Its coordinates are the user's, or their logarithms where `log` says so.

    Attributes
    ----------
    step : list of d floats
        A short step in each of them, for where the solutions show no spread.
    residuals, limited : int, dict
        How many residuals the `outputs` hold, and how many values of each constraint or limit.
    """

    optscout_policy: Literal[3] = 3
    provenance: dict[str, Any]
    names: list[str] = []
    choices: dict[str, list[Any]] = {}
    log: list[bool] = Field(min_length=1)
    step: list[Annotated[Number, Field(gt=0)]]
    residuals: NonNegativeInt = 0
    limited: dict[str, NonNegativeInt] = {}
    problems: list[Earlier] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        d, m = len(self.log), max(self.residuals, 1) + sum(self.limited.values())
        if len(self.step) != d or len(self.names) not in (0, d) or self.choices.keys() - self.names:
            raise ValueError(f"`step`, `names` and `choices` must suit its {d} coordinates")
        for each in self.problems:
            if any(len(x) != d for x in (each.x, *each.points, *(each.curvature or ()))):
                raise ValueError(f"each point and row of a curvature needs {d} coordinates")
            if [len(y) for y in each.outputs] != [m] * len(each.points):
                raise ValueError(f"each of the points needs {m} outputs")
            if (np.array([each.x, *each.points])[:, self.log] <= 0).any():
                raise ValueError("a coordinate on a log scale must be positive")
            if each.curvature is not None and not is_curvature(np.array(each.curvature)):
                raise ValueError("a curvature must be symmetric and positive definite")
        return self

    def inward(self, points: Any) -> Floats:
        return logged(points, self.log)

    def outward(self, u: Floats) -> Floats:
        return np.asarray(np.exp(u, out=u.copy(), where=self.log))

    def digest(self) -> str:
        """Changes with what was learned, but not with the provenance."""
        learned = self.model_dump_json(exclude={"provenance"})
        return hashlib.blake2b(learned.encode(), digest_size=4).hexdigest()

    def text(self) -> str:
        """JSON with each list of numbers on one line. A string holds no line break to match."""
        spread_out = json.dumps(self.model_dump(), indent=1)
        return (
            re.sub(r"\[\n[-+.,\de\s]+]", lambda m: json.dumps(json.loads(m[0])), spread_out) + "\n"
        )


def logged(points: Any, log: Any) -> Floats:
    x = np.array(points, dtype=float)
    return np.asarray(np.log(np.maximum(x, 1e-150), out=x, where=log))


def is_curvature(h: Floats) -> bool:
    if h.shape != h.T.shape or not (known := h.any(axis=0) | h.any(axis=1)).any():
        return False
    with np.errstate(all="ignore"):
        h = (h := h[np.ix_(known, known)]) / (scale := np.sqrt(h.diagonal())) / scale[:, None]
    return bool(np.allclose(h, h.T) and (np.linalg.eigvalsh(h) > 0).all())
