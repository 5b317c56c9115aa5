"""An experiment: one question that a study asks, the units that answer it, and the answer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from optscout.study.plan import Plan
from optscout.study.spec import Study
from optscout.study.units import Row, Unit

if TYPE_CHECKING:
    from optscout.study.measurements import Measurements
    from optscout.workspace.workspace import Workspace

Stage: TypeAlias = tuple[str, Iterable[Unit]]  # A name to show, and units that can run together.
Execute: TypeAlias = Callable[[Sequence[Unit]], list[Row]]  # Makes those that are not stored.
# For each algorithm, the (suite, function, dimension) triples that it has or will have results on.
Coverage: TypeAlias = dict[str, set[tuple[str, str, int]]]


class Followup:
    """The part of an experiment that depends on the stored runs and features.

    Attributes
    ----------
    planned : bool
        False while `stages` has more to plan from results that are not stored yet.
    missing : str
        What to say if it has not `finished`.
    notes : list of str
        Caveats that a reader must see.
    """

    planned = True
    missing = "the selector's fits are missing"

    def __init__(self, workspace: "Workspace", plan: Plan, measured: "Measurements") -> None:
        self.workspace, self.plan, self.measured = workspace, plan, measured
        self.notes: list[str] = []

    def stages(self) -> Iterator[Stage]:
        """Lists of units. Each is stored before the next is asked for."""
        return iter(())

    def finished(self) -> bool:
        """Whether all its units are stored."""
        return True

    def findings(self) -> dict[str, Any]:
        """Fields of the study's `Findings`. They replace those of earlier experiments."""
        return {}

    def keep(self) -> str | None:
        """Save what was learned, and return the key of the selector if there is one."""
        return None


@dataclass(frozen=True)
class Experiment:
    """What can be said before any work. Its module must import no heavy library."""

    plan: Plan

    @staticmethod
    def is_in(study: Study) -> bool:
        """Whether a study asks for it."""
        return True

    def check(self, coverage: Coverage) -> None:
        """Raise `InputError` if it cannot be done."""

    def revisions(self) -> dict[str, str]:
        """Those of the code behind its units, to be kept in `plan.revisions` for their keys."""
        return {}

    def settle(self, workspace: "Workspace", execute: Execute | None = None) -> Plan:
        """The plan with what its first runs add to it, if they are stored or can be made."""
        return self.plan

    def first_runs(self, workspace: "Workspace") -> tuple[list[str], int]:
        """The keys of those runs so far, and a bound on the runs that they have yet to plan."""
        return [], 0

    def most_first_evaluations(self) -> int:
        """A bound on what all those can cost."""
        return 0

    def stages(self) -> Iterator[Stage]:
        """The units that follow from the study file alone, lazily, and the longest first."""
        return iter(())

    def most_later_units(self) -> int:
        """A bound on the units of its follow-up."""
        return 0

    def most_later_evaluations(self) -> int:
        """A bound on what those can cost."""
        return 0

    def follow_up(self, workspace: "Workspace", measured: "Measurements") -> Followup:
        return Followup(workspace, self.plan, measured)
