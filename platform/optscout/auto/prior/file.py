"""The policy that `learn` writes: where earlier solutions lie, in the user's units."""

import hashlib
import json
import re
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e300, le=1e300)]
Point = Annotated[list[Number], Field(min_length=1)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Basin(_Part):
    """Earlier problems whose solutions are neighbours.

    Attributes
    ----------
    centre : list of d floats
        Where a search of this basin begins.
    solutions, values : lists of shapes (n, d) and (n,)
        Each problem's best evaluation.
    curvature : list of shape (d, d), optional
        Their typical Hessian. A coordinate whose curvature is unknown has zeros.
    """

    centre: Point
    solutions: list[Point] = Field(min_length=1)
    values: list[Number]
    curvature: list[Point] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        d = len(self.centre)
        if any(len(x) != d for x in self.solutions):
            raise ValueError(f"each of the solutions needs {d} coordinates, like the centre")
        if len(self.values) != len(self.solutions):
            raise ValueError("there must be as many values as solutions")
        if self.curvature is not None:
            if [len(row) for row in self.curvature] != [d] * d:
                raise ValueError(f"the curvature must have {d} rows of {d} numbers")
            known = np.any(self.curvature, axis=0) | np.any(self.curvature, axis=1)
            h = np.array(self.curvature)[np.ix_(known, known)]
            with np.errstate(all="ignore"):
                h = h / (scale := np.sqrt(h.diagonal())) / scale[:, None]
            if not (np.allclose(h, h.T) and (np.linalg.eigvalsh(h) > 0).all()):
                raise ValueError("the curvature must be symmetric and positive definite")
        return self


class Prior(_Part):
    """`opening` is the kind of search that paid on the earlier problems."""

    optscout_policy: Literal[2]
    provenance: dict[str, Any]
    opening: Literal["descent", "population"]
    basins: list[Basin] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({len(basin.centre) for basin in self.basins}) > 1:
            raise ValueError("its basins differ in dimension")
        return self

    @property
    def dimension(self) -> int:
        return len(self.basins[0].centre)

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
