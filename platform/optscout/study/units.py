"""Units of work. A unit's key covers everything that changes its result."""

import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from optscout.selection.settings import Settings
from optscout.study.own_code import OwnCode
from optscout.study.spec import OptimizerEntry, OwnProblem

if TYPE_CHECKING:
    from optscout.selection.dataset import Dataset

FINAL = "final"  # The fold of the fit that uses all data.


def fingerprint(*parts: object) -> str:
    """A digest of JSON values that is the same on every machine and in every release."""
    return digest(json.dumps(parts, sort_keys=True))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


@dataclass(frozen=True, slots=True)
class ProblemId:
    """Enough to build a problem anywhere. `own` and `code` are set for a user's problem."""

    suite: str
    function: str
    dimension: int
    instance: int
    own: OwnProblem | None = None
    code: OwnCode | None = None

    def __str__(self) -> str:
        return f"{self.suite}/{self.function}/d{self.dimension}/i{self.instance}"


@dataclass(frozen=True, slots=True)
class RunUnit:
    """One run of one optimizer."""

    kind: ClassVar[str] = "runs"
    key: str
    seed: int
    problem: ProblemId
    optimizer: OptimizerEntry
    code: OwnCode | None
    revision: str
    repetition: int
    budget: int
    precision: float

    def __str__(self) -> str:
        return f"{self.optimizer.shown} on {self.problem}, repetition {self.repetition}"


@dataclass(frozen=True, slots=True)
class FeatureUnit:
    """One sample of one problem, and its features."""

    kind: ClassVar[str] = "features"
    key: str
    seed: int
    problem: ProblemId
    sample: int
    points: int
    groups: tuple[str, ...]

    def __str__(self) -> str:
        return f"features of {self.problem}, sample {self.sample}"


@dataclass(frozen=True, slots=True)
class FitUnit:
    """All of a selector's fits for one outer fold, or for the final model."""

    kind: ClassVar[str] = "fits"
    key: str
    feature_set: str
    dataset: "Dataset"
    settings: Settings
    fold: str
    notes: dict[str, Any] | None = None  # Saved with the final model.

    def __str__(self) -> str:
        return f"{self.settings.protocol} fit on {self.feature_set} features, fold {self.fold}"


Unit: TypeAlias = RunUnit | FeatureUnit | FitUnit
