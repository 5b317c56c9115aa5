"""From stored measurements to the units that they call for, and on to a study's findings."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from optscout.errors import OptscoutError
from optscout.study import history
from optscout.study.experiments import experiments
from optscout.study.findings import Findings
from optscout.study.history import Invocation, read_outcome
from optscout.study.measurements import INCOMPLETE, load_measurements
from optscout.study.migrations import recorded_verdict
from optscout.study.plan import Plan
from optscout.study.status import later_keys, record_later_units
from optscout.study.units import Unit
from optscout.study.versions import CORE
from optscout.workspace.shards import STAMP
from optscout.workspace.workspace import Workspace


class Analysis:
    """The follow-ups of all the experiments of an invocation.

    To execute their units, pass the `plan` that it was begun with. A stored one has no user's code.
    """

    def __init__(
        self,
        workspace: Workspace,
        invocation: Invocation,
        *,
        allow_incomplete: bool = False,
        plan: Plan | None = None,
    ) -> None:
        self._workspace, self._invocation = workspace, invocation
        self._allow_incomplete = allow_incomplete
        self.plan = plan = plan or invocation.plan()
        self.measured = load_measurements(workspace, plan, allow_incomplete=allow_incomplete)
        self._followups = [each.follow_up(workspace, self.measured) for each in experiments(plan)]

    def stages(self) -> Iterator[tuple[str, list[Unit]]]:
        """The units that depend on data, in named stages. Store each before asking for the next."""
        keys: list[str] = []
        for followup in self._followups:
            for name, stage in followup.stages():
                units = list(stage)
                keys += [unit.key for unit in units]
                self._record(keys, followup.planned and followup is self._followups[-1])
                yield name, units
        self._record(keys, all(followup.planned for followup in self._followups))

    def findings(self) -> Findings:
        study, notes = self.plan.study, []
        missing = next((each.missing for each in self._followups if not each.finished()), "")
        if missing:
            if not self._allow_incomplete:
                raise OptscoutError(f"{missing}; {INCOMPLETE}")
            notes.append(f"The study is incomplete: {missing}.")
        fields: dict[str, Any] = {"validations": ()}
        for followup in self._followups:
            fields |= followup.findings()
        if self.plan.retired and (outcome := read_outcome(self._workspace, self._invocation.id)):
            fields["recorded"] = recorded_verdict(outcome.summary.verdict)
            notes.append(
                "An earlier release trained this selector, and its verdict is as recorded."
            )
        asides = [note for followup in self._followups for note in followup.notes]
        used = made_with(self._workspace, self.plan)
        if mixed := [f"{name} {' and '.join(each)}" for name, each in used.items() if each[1:]]:
            notes.append(f"These results pool several versions: {'; '.join(mixed)}.")
        versions = self._invocation.versions | {name: ", ".join(v) for name, v in used.items()}
        return Findings(
            name=study.name,
            study_text=self.plan.text,
            target=study.target,
            precision=study.stop_precision,
            measure=study.costs.measure,
            notes=(*self.measured.notes, *asides, *notes),
            versions=versions,
            complete=self.measured.complete and not missing,
            **fields,
        )

    def keep_selector(self) -> str | None:
        """Save what the experiments learned, and return the key of the selector among it."""
        keys = [followup.keep() for followup in self._followups]
        return next(filter(None, keys), None)

    def _record(self, keys: list[str], whole: bool) -> None:
        if self.measured.complete:
            record_later_units(self._workspace, self.plan, keys, whole=whole)


def made_with(workspace: Workspace, plan: Plan) -> dict[str, list[str]]:
    """Each library's versions in the plan's runs and samples, in the order of their first use."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    later = dict.fromkeys(later_keys(workspace, plan) or (), CORE)
    for kind, units in (("runs", plan.runs()), ("features", plan.features())):
        shared = cache(tuple)  # A million equal tuples would weigh as much as their keys.
        libraries = {unit.key: shared(unit.libraries) for unit in units}
        libraries |= later
        first: dict[tuple[str, str, tuple[str, ...]], float] = {}
        for shard in workspace.shards(kind, [*STAMP, "versions"], libraries):
            for row in (row for batch in shard.rows.to_batches() for row in batch.to_pylist()):
                use = row["versions"], row["invocation"], libraries[row["key"]]
                first[use] = min(first.get(use, math.inf), row["finished"] or 0)
        for text, maker, names in sorted(first, key=first.__getitem__):
            versions = json.loads(text) if text else _of_invocation(workspace, maker, names)
            for name, version in versions.items():
                found[name][version] = None
    return {name: list(versions) for name, versions in found.items()}


def _of_invocation(workspace: Workspace, maker: str, names: tuple[str, ...]) -> dict[str, str]:
    """Release 0.1 recorded versions for each invocation, and none in its rows."""
    invocation = history.read_invocation(workspace, maker)
    return {k: v for k, v in invocation.versions.items() if k in names} if invocation else {}
