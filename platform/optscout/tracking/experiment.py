"""A study's MLflow experiment, with the idempotent operations that MLflow itself lacks."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from math import log10
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import pandas as pd
from mlflow.entities import Metric, Param, Run, ViewType
from mlflow.exceptions import MlflowException

from optscout.formats.tables import write_csv
from optscout.study.units import digest
from optscout.tracking.children import BY_TARGET, Child
from optscout.tracking.location import URI_VARIABLE, artifact_root, database, prepare, sqlite_uri
from optscout.workspace.workspace import Workspace

KEY, ROLE, INVOCATION = "optscout.key", "optscout.role", "optscout.invocation"
PARENT = "mlflow.parentRunId"


def plain(name: str) -> str:
    """MLflow takes few characters in a metric's key or a model's name, and reads them as paths."""
    return re.sub(r"[^\w .-]", "_", name)


class Experiment:
    """The experiment named after a study, on the user's server or inside the workspace."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        uri, artifacts = os.environ.get(URI_VARIABLE), None
        # MLflow itself sets the variable, so a second try finds the embedded database there.
        if (path := database(workspace)) and (uri or sqlite_uri(path)) == sqlite_uri(path):
            prepare(path)
            uri, artifacts = sqlite_uri(path), f"{artifact_root(path)}/{digest(name)[:8]}"
        mlflow.set_tracking_uri(uri or "")
        self.client = mlflow.MlflowClient()
        found = self.client.get_experiment_by_name(name)
        if found is None or found.lifecycle_stage != "active":
            with suppress(MlflowException):  # Another coordinator may have been first.
                if found:
                    self._free_name(found.experiment_id, name)
                tags = {"mlflow.experimentKind": "custom_model_development"}
                self.client.create_experiment(name, artifacts, tags)
        self.id: str = mlflow.set_experiment(name).experiment_id

    def _free_name(self, deleted: str, name: str) -> None:
        """A deleted experiment keeps its name, and only an active one can be renamed."""
        self.client.restore_experiment(deleted)
        self.client.rename_experiment(deleted, f"{name} (deleted {deleted})")
        self.client.delete_experiment(deleted)

    def runs(self, tags: Mapping[str, str], view: int = ViewType.ACTIVE_ONLY) -> dict[str, Run]:
        """The runs with these tags, by key. Of duplicates, all coordinators keep the same one."""
        query = " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
        found, token = defaultdict(dict), None  # type: ignore[var-annotated]
        while True:
            page = self.client.search_runs([self.id], query, view, 1000, page_token=token)
            for run in page:
                found[run.data.tags[KEY]][run.info.run_id] = run
            if not (token := page.token):
                break
        kept = {}
        for key, same in found.items():
            active = sorted(i for i, run in same.items() if run.info.lifecycle_stage == "active")
            kept[key] = same[active[0] if active else min(same)]
            for duplicate in active[1:]:
                self.client.delete_run(duplicate)
        return kept

    def log_child(self, child: Child, parent: Run, existing: Run | None) -> None:
        """Create a child, complete one that was cut short, or replace one of another target."""
        end = round(child.finished * 1000)
        outdated = None
        logged = existing.data.metrics if existing else {}
        if logged and any(logged.get(name) != child.metrics.get(name) for name in BY_TARGET):
            outdated, existing = existing, None  # MLflow cannot take a metric back.
        run = existing or self.client.create_run(
            self.id,
            start_time=end - round(child.metrics.get("cpu_seconds", 0) * 1000),
            tags={
                KEY: child.key,
                ROLE: "summary" if child.params["kind"] == "optimizer" else "child",
                INVOCATION: parent.data.tags[KEY],
                PARENT: parent.info.run_id,
            },
            run_name=child.name,
        )
        run_id = run.info.run_id
        if outdated:
            self.client.delete_run(outdated.info.run_id)
        if run.data.tags[PARENT] != parent.info.run_id:
            self.client.set_tag(run_id, PARENT, parent.info.run_id)
        if run.info.status == "FINISHED":
            return
        metrics = [Metric(plain(name), value, end, 0) for name, value in child.metrics.items()]
        for step, gap in child.curve:  # MLflow's charts start on a linear scale.
            metrics.append(Metric("distance_to_optimum", gap, end, step))
            metrics.append(Metric("log10_distance_to_optimum", log10(max(gap, 1e-12)), end, step))
        params = [Param(plain(name)[:250], str(value)) for name, value in child.params.items()]
        self.client.log_batch(run_id, metrics, params)
        if child.members is not None:
            self.log_table(run_id, "units.csv", child.members)
        self.client.set_terminated(run_id, end_time=end)

    def log_table(self, run_id: str, name: str, table: pd.DataFrame) -> None:
        with TemporaryDirectory() as folder:
            write_csv(table, Path(folder, name))
            self.client.log_artifacts(run_id, folder)
