"""A policy: the schedule to follow at each dimension and budget, as a small JSON file."""

import hashlib
import math
import re
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from optscout.auto.prior.file import Prior
from optscout.auto.prior.migrations import from_second
from optscout.auto.schedule import Schedule
from optscout.errors import InputError

FILE_NAME = "policy.json"


class Rule(BaseModel):
    """The schedule that did best at one dimension and budget, and the share of targets it hit."""

    model_config = ConfigDict(frozen=True)

    dimension: PositiveInt
    budget_per_dimension: PositiveFloat
    schedule: str
    share: float


class Policy(BaseModel):
    """`fixed` names the schedule that did best over all dimensions and budgets."""

    model_config = ConfigDict(frozen=True)

    optscout_policy: Literal[1]
    provenance: dict[str, Any]
    schedules: dict[str, Schedule]
    fixed: str
    rules: list[Rule] = Field(min_length=1)

    def rule(self, dimension: int, budget: int) -> Rule:
        """The rule of the nearest dimension, and then of the nearest budget, by their ratios."""
        return min(
            self.rules,
            key=lambda rule: (
                abs(math.log(rule.dimension / dimension)),
                abs(math.log(rule.budget_per_dimension * dimension) - math.log(budget)),
            ),
        )

    def digest(self) -> str:
        """Changes when any choice does, but not with the provenance."""
        choices = [
            (r.dimension, r.budget_per_dimension, self.schedules[r.schedule]) for r in self.rules
        ]
        return hashlib.blake2b(repr(choices).encode(), digest_size=4).hexdigest()


def load(path: str) -> Policy | Prior:
    """The policy in a file, or in the folder of an export."""
    file = Path(path)
    if file.is_dir():
        selector = (file / "selector.npz").exists() and not (file / FILE_NAME).exists()
        file /= "selector.npz" if selector else FILE_NAME
    if file.suffix.lower() == ".npz":
        raise InputError(
            f"{file} is a selector, and auto no longer consults one: leave `policy` out, or run "
            "it with method=optscout.load_selector(path)"
        )
    try:
        content = file.read_bytes().removeprefix(BOM_UTF8)
        stated = re.search(rb'"optscout_policy"\s*:\s*(\d{1,9})', content)
        if stated and int(stated[1]) > 3:
            raise InputError(f"the policy {file} needs a newer optscout")
        if stated and int(stated[1]) == 2:
            return from_second(content)
        if stated and int(stated[1]) == 3:  # What `learn` writes.
            return Prior.model_validate_json(content)
        policy = Policy.model_validate_json(content)
    except OSError as error:
        raise InputError(f"cannot read the policy {file}: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{step}: " for step in first["loc"])
        raise InputError(f"{file} is not a policy: {place}{first['msg']}") from None
    if missing := {rule.schedule for rule in policy.rules} - policy.schedules.keys():
        raise InputError(f"{file} is not a policy: it lacks the schedule {min(missing)!r}")
    return policy
