"""Bringing MLflow into line with a workspace, whatever earlier attempts left behind."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from mlflow.entities import Run, ViewType

from optscout.study import history
from optscout.study.history import Invocation
from optscout.study.units import fingerprint
from optscout.study.workspace import Workspace
from optscout.tracking import parents
from optscout.tracking.children import MAX_CHILDREN, Child, child, grouped
from optscout.tracking.experiment import INVOCATION, ROLE, Experiment

# On a parent whose invocation has ended and is fully mirrored: a digest of its children's keys.
MIRRORED = "optscout.mirrored"


class _Ledger:
    """Which invocation each stored unit belongs to: that of the first shard that holds it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._scanned: set[str] = set()
        self._keys: set[str] = set()

    def scan(self) -> dict[str, dict[str, set[str]]]:
        """For each invocation, the shards that are new since the last scan, and its keys there."""
        found: dict[str, dict[str, set[str]]] = defaultdict(dict)
        for kind in ("runs", "features", "fits"):
            names = [n for n in self._workspace.shard_names(kind) if n not in self._scanned]
            self._scanned.update(names)
            for name, shard in self._workspace.shards(names, ["key", "invocation"]):
                keys = set(shard["key"].to_pylist()) - self._keys
                self._keys |= keys
                found[shard["invocation"][0].as_py()][name] = keys
        return found


class Mirror:
    """Mirrors one study on behalf of one invocation. `pulse` is called after each step."""

    def __init__(self, workspace: Workspace, invocation: str, pulse: Callable[[], None]) -> None:
        current = history.read_invocation(workspace, invocation)
        assert current is not None
        self._workspace, self._current, self._pulse = workspace, current, pulse
        self._experiment = Experiment(workspace, current.name)
        self._parent = parents.open_parent(self._experiment, current)
        self._ledger = _Ledger(workspace)

    def follow(self) -> None:
        """Log what the running invocation has stored since the last call."""
        self._pulse()
        if self._current.missing <= MAX_CHILDREN:  # Groups wait until they are whole.
            for each in self._children(self._current, self._ledger.scan()[self._current.id]):
                self._experiment.log_child(each, self._parent, None)
                self._pulse()

    def catch_up(self) -> None:
        """Make MLflow hold every invocation of the study, and each of their units once."""
        stored = _Ledger(self._workspace).scan()
        known = self._experiment.runs({ROLE: "parent"}, ViewType.ALL)
        for name in history.invocation_ids(self._workspace):
            parent, keys = known.get(name), sorted(set().union(*stored[name].values()))
            if parent and (
                parent.info.lifecycle_stage != "active"  # The user deleted it.
                or parent.data.tags.get(MIRRORED) == fingerprint(keys, parent.info.status)
            ):
                continue
            invocation = history.read_invocation(self._workspace, name)
            if invocation is None or invocation.name != self._current.name:
                continue
            outcome = history.read_outcome(self._workspace, name)
            parent = parents.open_parent(self._experiment, invocation, parent)
            self._reconcile(invocation, parent, self._children(invocation, stored[name]))
            status = parents.close_parent(
                self._experiment, self._workspace, invocation, outcome, parent
            )
            if outcome:
                client = self._experiment.client
                client.set_tag(parent.info.run_id, MIRRORED, fingerprint(keys, status))
            self._pulse()

    def abandon(self) -> None:
        self._experiment.client.set_terminated(self._parent.info.run_id, "KILLED")

    def _children(self, invocation: Invocation, shards: dict[str, set[str]]) -> Iterator[Child]:
        for name, shard in self._workspace.shards(list(shards)):
            for row in shard.to_pylist():
                if row["key"] in shards[name]:
                    yield child(name.split("/")[0], row, invocation.study["target"])
            self._pulse()

    def _reconcile(self, invocation: Invocation, parent: Run, children: Iterable[Child]) -> None:
        tags = {ROLE: "child", INVOCATION: invocation.id}
        existing, created = self._experiment.runs(tags), False
        for each in grouped(children) if invocation.missing > MAX_CHILDREN else children:
            created |= each.key not in existing
            self._experiment.log_child(each, parent, existing.pop(each.key, None))
            self._pulse()
        # Their shard was damaged, or another invocation's came first. If they are merely newer
        # than our scan, their own invocation is still running, and restores them when it ends.
        for stale in existing.values():
            self._experiment.client.delete_run(stale.info.run_id)
        if created:
            self._experiment.runs(tags)  # Another coordinator may have created them too.
