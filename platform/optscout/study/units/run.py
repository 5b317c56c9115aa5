"""One run of one optimizer."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from optscout.catalog import KINDS, build
from optscout.study.own_code import OwnCode
from optscout.study.spec import OptimizerEntry
from optscout.study.units import Row
from optscout.study.units.problem import BudgetedUnit
from optscout.workspace.secrets import masked


@dataclass(frozen=True)
class RunUnit(BudgetedUnit):
    optimizer: OptimizerEntry
    code: OwnCode | None

    def __str__(self) -> str:
        return f"{self.optimizer.shown} on {self.problem}, repetition {self.repetition}"

    @property
    def libraries(self) -> tuple[str, ...]:
        kind = KINDS.get(self.optimizer.name)
        return (*super().libraries, kind.library) if kind and kind.library else super().libraries

    def compute(self) -> Row:
        entry = self.optimizer
        optimizer: Callable[..., object]
        if self.code:  # No state may pass from one run into the next.
            optimizer = partial(self.code.load(fresh=True), **copy.deepcopy(entry.options))
        else:
            optimizer = build(entry.name, entry.options)
        noise, rng = self.streams(entry.name)
        return self.record(noise, lambda objective: optimizer(objective, rng)) | {
            "algorithm": entry.shown,
            "optimizer": entry.name,
            "options": json.dumps(masked(entry.options), sort_keys=True),
        }
