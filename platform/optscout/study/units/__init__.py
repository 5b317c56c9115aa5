"""The unit of work, whose key covers everything that changes its result."""

import hashlib
import json
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from optscout.study.versions import CORE, installed

FINAL = "final"  # The fold of the fit that uses all data.

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Unit(ABC):
    """A value that can be sent anywhere and executed there. Its `str` names it in failures."""

    kind: ClassVar[str]  # The workspace's table for its row: "runs", "features" or "fits".
    recurring: ClassVar[bool] = False  # Whether more follow soon, for which workers should stay.
    key: str

    @property
    def cost(self) -> int:
        """The most evaluations that it can spend."""
        return 0

    @property
    def libraries(self) -> tuple[str, ...]:
        """The distributions whose versions its row records."""
        return CORE

    def execute(self) -> Row:
        """Its row."""
        start = time.process_time()
        row = self.compute()
        seconds = time.process_time() - start
        versions = json.dumps(installed(self.libraries))
        return row | {"key": self.key, "cpu_seconds": seconds, "versions": versions}

    def salvage(self, cause: str) -> Row | None:
        """The row to store once all attempts have failed, if that is a result in itself."""
        return None

    @abstractmethod
    def compute(self) -> Row:
        """The columns that are particular to its table."""


def fingerprint(*parts: object) -> str:
    """A digest of JSON values that is the same on every machine and in every release."""
    return digest(json.dumps(parts, sort_keys=True))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
