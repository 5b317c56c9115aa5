"""Bringing MLflow into line with a workspace, whatever earlier attempts left behind."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from mlflow.entities import Run, ViewType

from optscout.study import history
from optscout.study.history import Invocation
from optscout.study.units import fingerprint
from optscout.tracking import parents
from optscout.tracking.children import MAX_CHILDREN, Child, child, grouped
from optscout.tracking.experiment import INVOCATION, KEY, ROLE, Experiment
from optscout.tracking.registry import follow_champion
from optscout.workspace.workspace import Workspace

# On a parent that needs no further look: a digest of its children's keys and of how it ended.
MIRRORED = "optscout.mirrored"
# On the experiment, for each workspace that logs to it: the target at which its runs are scored.
TARGET = "optscout.target"

_KINDS = ("runs", "features", "fits")


class Mirror:
    """Mirrors one study on behalf of one invocation. `pulse` is called after each step."""

    def __init__(self, workspace: Workspace, invocation: str, pulse: Callable[[], None]) -> None:
        current = history.read_invocation(workspace, invocation)
        assert current is not None
        self._workspace, self._current, self._pulse = workspace, current, pulse
        self._target: float = current.study["target"]
        self._experiment = Experiment(workspace, current.name)
        existing = self._experiment.runs({KEY: current.id}).get(current.id)
        self._parent = parents.open_parent(self._experiment, current, existing)
        self._logged = self._experiment.runs(_children_of(current)) if existing else {}
        self._keys: set[str] = set()
        # Shards are named by time, so these are older than the invocation, or merged.
        self._shards = {
            name
            for kind in _KINDS
            for name in workspace.store.names(kind)
            if name < f"{kind}/{current.id}"
        }

    def follow(self) -> None:
        """Log what the running invocation has stored since the last call."""
        self._pulse()
        for kind in () if _is_grouped(self._current) else _KINDS:  # Groups wait until whole.
            for shard in self._workspace.shards(kind, seen=self._shards):
                for row in shard.rows.to_pylist():
                    key = row["key"]
                    if row["invocation"] == self._current.id and key not in self._keys:
                        each = child(kind, row, self._target)
                        self._experiment.log_child(each, self._parent, self._logged.pop(key, None))
                    self._keys.add(key)
                    self._pulse()

    def catch_up(self, *, ended_only: bool = False) -> str | None:
        """Make MLflow hold each invocation of the study, and each unit once. Return any warning."""
        workspace, current = self._workspace, self._current
        self._target = (history.find_latest(workspace, current.name) or current).study["target"]
        stored = self._stored()
        known = self._experiment.runs({ROLE: "parent"}, ViewType.ALL)
        self._follow_target(known, stored)
        ended = set(history.ended_ids(workspace))
        for name in history.invocation_ids(workspace):
            parent = known.get(name)
            if ended_only and (name not in ended or name == current.id):
                continue
            if parent and parent.info.lifecycle_stage != "active":
                continue  # The user deleted it.
            if parent and name != current.id:
                seal = _seal(stored[name], parent.info.status, name in ended)
                if parent.data.tags.get(MIRRORED) == seal:
                    continue
            invocation = history.read_invocation(workspace, name)
            if invocation and invocation.name == current.name:
                self._settle(invocation, parent, stored[name])
            self._pulse()
        return follow_champion(self._experiment, workspace, current)

    def abandon(self) -> None:
        self._experiment.client.set_terminated(self._parent.info.run_id, "KILLED")

    def _stored(self) -> defaultdict[str, set[str]]:
        """The units' keys, by the invocation whose result counts."""
        found = defaultdict(set)
        for kind in _KINDS:
            for batch in self._workspace.table(kind).to_batches(10_000):
                rows = batch.to_pydict()
                for invocation, key in zip(rows["invocation"], rows["key"], strict=True):
                    found[invocation].add(key)
        return found

    def _follow_target(self, known: dict[str, Run], stored: dict[str, set[str]]) -> None:
        """Score the children of earlier invocations at the target that the study has now."""
        experiment, client = self._experiment, self._experiment.client
        tag = f"{TARGET}.{history.invocation_ids(self._workspace)[0]}"
        if client.get_experiment(experiment.id).tags.get(tag) == repr(self._target):
            return
        client.set_experiment_tag(experiment.id, tag, "changing")  # In case we are killed.
        for name, parent in known.items():
            if stored[name] and (invocation := history.read_invocation(self._workspace, name)):
                existing = experiment.runs(_children_of(invocation))
                for each in self._children(invocation, stored[name]) if existing else ():
                    if each.key in existing:  # The user may have deleted it.
                        experiment.log_child(each, parent, existing[each.key])
                    self._pulse()
                experiment.runs(_children_of(invocation))  # Another may have replaced them too.
        client.set_experiment_tag(experiment.id, tag, repr(self._target))

    def _settle(self, invocation: Invocation, parent: Run | None, keys: set[str]) -> None:
        experiment, workspace = self._experiment, self._workspace
        parent = parents.open_parent(experiment, invocation, parent)
        created = self._reconcile(invocation, parent, keys)
        outcome = history.read_outcome(workspace, invocation.id)
        status = parents.close_parent(experiment, workspace, invocation, outcome, parent)
        # Without an outcome it may still be running, and log the children that we just created.
        if outcome or _is_grouped(invocation) or not created:
            seal = _seal(keys, status, outcome is not None)
            experiment.client.set_tag(parent.info.run_id, MIRRORED, seal)

    def _reconcile(self, invocation: Invocation, parent: Run, keys: set[str]) -> bool:
        """Give a parent exactly its children, and say whether any had to be created."""
        existing, created = self._experiment.runs(_children_of(invocation)), False
        for each in self._children(invocation, keys):
            created |= each.key not in existing
            self._experiment.log_child(each, parent, existing.pop(each.key, None))
            self._pulse()
        # Unless the rest are merely newer than our scan, their shard was damaged, or another
        # invocation's result came first.
        if existing and self._stored()[invocation.id] == keys:
            for stale in existing.values():
                self._experiment.client.delete_run(stale.info.run_id)
        if created:  # Another coordinator may have created them too.
            self._experiment.runs(_children_of(invocation))
        return created

    def _children(self, invocation: Invocation, keys: set[str]) -> Iterable[Child]:
        def singles(left: set[str]) -> Iterator[Child]:
            for kind in _KINDS:
                for shard in self._workspace.shards(kind, keys=keys) if left else ():
                    for batch in shard.rows.to_batches(1000):
                        for row in batch.to_pylist():
                            if row["invocation"] == invocation.id and row["key"] in left:
                                left.remove(row["key"])
                                yield child(kind, row, self._target)
                    self._pulse()

        found = singles(set(keys))
        return grouped(found) if _is_grouped(invocation) else found


def _is_grouped(invocation: Invocation) -> bool:
    return invocation.missing > MAX_CHILDREN


def _children_of(invocation: Invocation) -> dict[str, str]:
    return {ROLE: "child", INVOCATION: invocation.id}


def _seal(keys: set[str], status: str, ended: bool) -> str:
    return fingerprint(sorted(keys), status, ended)
