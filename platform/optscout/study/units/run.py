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

CRASHED = "crashed: "  # Begins a stop reason, which goes on with the cause.


@dataclass(frozen=True)
class RunUnit(BudgetedUnit):
    """A setting that a tuner chose `may_crash`: that run fails, and the study goes on."""

    optimizer: OptimizerEntry
    code: OwnCode | None
    may_crash: bool = False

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
        return self.record(noise, lambda objective: optimizer(objective, rng)) | self._names

    def salvage(self, cause: str) -> Row | None:
        if not self.may_crash:
            return None
        problem = self.problem.build(self.streams(self.optimizer.name)[0])
        return self.problem.columns | self._names | {
            "key": self.key,
            "cpu_seconds": 0.0,
            "revision": self.revision,
            "repetition": self.repetition,
            "budget": self.budget,
            "evaluations": self.budget,
            "stop_reason": CRASHED + " ".join(cause.split())[:300],
            "optimum": problem.optimum,
            "start_value": problem.start_value,
            "trace_evaluations": [],
            "trace_values": [],
        }  # fmt: skip

    @property
    def _names(self) -> Row:
        entry = self.optimizer
        return {
            "algorithm": entry.shown,
            "optimizer": entry.name,
            "options": json.dumps(masked(entry.options), sort_keys=True),
        }
