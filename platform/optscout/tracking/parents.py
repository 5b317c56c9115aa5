"""An invocation as an MLflow parent run: the study, its verdict, its report and its selector."""

import hashlib
import json
import re
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import Metric, Param, Run

from optscout.report.publish import PAGE, REPORT, published
from optscout.study.history import Invocation, Outcome, invocation_ids
from optscout.tracking.children import summaries
from optscout.tracking.experiment import INVOCATION, KEY, ROLE, Experiment, plain
from optscout.tracking.registry import register
from optscout.workspace.secrets import redact
from optscout.workspace.workspace import Workspace

REPORT_RUN, _HOLDS = "optscout.report_run", "optscout.report"
_SCROLL = (
    "for (const a of document.querySelectorAll('nav a')) a.onclick = event => "
    "{ event.preventDefault(); document.querySelector(a.hash).scrollIntoView() }"
)
_STATUS = {"complete": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}


def open_parent(experiment: Experiment, invocation: Invocation, existing: Run | None = None) -> Run:
    """The invocation's run, with all that is known at its start."""
    client, study = experiment.client, invocation.study
    run = existing or client.create_run(
        experiment.id,
        start_time=round(invocation.started * 1000),
        tags={KEY: invocation.id, ROLE: "parent"},
        run_name=f"{datetime.fromtimestamp(invocation.started, UTC):%F %T} UTC",
    )
    params = {name: study[name] for name in ("seed", "target", "repetitions")}
    params |= {"kind": "study", "measure": study["costs"]["measure"]}
    params |= {f"version.{library}": number for library, number in invocation.versions.items()}
    client.log_batch(run.info.run_id, params=[Param(k, str(v)) for k, v in params.items()])
    client.log_text(run.info.run_id, redact(invocation.text), "study.toml")
    client.log_text(run.info.run_id, json.dumps(invocation.versions, indent=1), "versions.json")
    return run


def close_parent(
    experiment: Experiment,
    workspace: Workspace,
    invocation: Invocation,
    outcome: Outcome | None,
    run: Run,
) -> str:
    """Log how the invocation ended, and return the run's status."""
    client, run_id = experiment.client, run.info.run_id
    if outcome is None:  # If it is still running, its own mirror corrects this.
        client.set_terminated(run_id, "KILLED")
        return "KILLED"
    end, summary = round(outcome.ended * 1000), outcome.summary
    metrics = summary.metrics | {f"units.{name}": count for name, count in outcome.counts.items()}
    metrics |= {"regressions": outcome.regressions} if outcome.changes else {}
    client.log_batch(run_id, [Metric(plain(key), value, end, 0) for key, value in metrics.items()])
    notes = [_literal(line) for line in summary.verdict]
    if notes and published(workspace, invocation) == summary:
        holder = _log_report(experiment, workspace, run_id)
        _log_summaries(experiment, workspace, outcome, run)
        client.set_tag(run_id, REPORT_RUN, holder)
        page = f"#/experiments/{experiment.id}/runs/{holder}/artifacts/report.html"
        notes.insert(0, f"[Report]({page}?workflowType=machine_learning)")
    if outcome.changes:  # MLflow shows only the first lines.
        place = 0 if outcome.regressions else len(notes)
        notes[place:place] = ["Since the last tick:", *map(_literal, outcome.changes)]
    if notes:
        client.set_tag(run_id, "mlflow.note.content", "\n\n".join(notes))
    if outcome.counts["failed"]:
        _log_failures(experiment, workspace, invocation, run_id)
    if summary.selector:
        register(experiment, workspace, invocation, summary.selector, run_id)
    status = "FAILED" if outcome.regressions else _STATUS[outcome.state]
    client.set_terminated(run_id, status, end)
    return status


def _log_report(experiment: Experiment, workspace: Workspace, run_id: str) -> str:
    """The run that holds the workspace's report: this one, unless an earlier one does."""
    content = hashlib.sha256(workspace.store.read(PAGE) or b"").hexdigest()
    for holder in experiment.runs({ROLE: "parent", _HOLDS: content}).values():
        return str(holder.info.run_id)
    with TemporaryDirectory() as folder:
        for name in workspace.store.names(REPORT, recursive=True):
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            stored = workspace.store.read(name) or b""
            path.write_bytes(_framed(stored.decode()).encode() if name == PAGE else stored)
        experiment.client.log_artifacts(run_id, str(Path(folder, REPORT)))
    experiment.client.set_tag(run_id, _HOLDS, content)
    return run_id


def _framed(page: str) -> str:
    """The page for MLflow's frame, in which no link can be followed. Scripts can run there."""
    digest = b64encode(hashlib.sha256(_SCROLL.encode()).digest()).decode()
    page = page.replace("img-src data:;", f"img-src data:; script-src 'sha256-{digest}';", 1)
    page = re.sub(r'<a href="((?:figures|tables)/[^"]+)">\w+</a>', r"\1", page)
    page = page.replace('<span class="files">', "<span>Among this run's artifacts: ")
    return page.replace("</body>", f"<script>{_SCROLL}</script></body>")


def _log_summaries(
    experiment: Experiment, workspace: Workspace, outcome: Outcome, parent: Run
) -> None:
    """Keep those of the latest report alone, so that grouping by optimizer averages no others."""
    existing = experiment.runs({ROLE: "summary"})
    for each in summaries(outcome.summary.optimizers, outcome.ended):
        experiment.log_child(each, parent, existing.pop(each.key, None))
    ours = set(invocation_ids(workspace))  # Another workspace may log to this experiment too.
    for outdated in (run for run in existing.values() if run.data.tags[INVOCATION] in ours):
        experiment.client.delete_run(outdated.info.run_id)


def _log_failures(
    experiment: Experiment, workspace: Workspace, invocation: Invocation, run_id: str
) -> None:
    rows = workspace.table("failures", ["unit", "cause", "traceback"]).to_pandas()
    rows = rows[rows["invocation"] == invocation.id]
    texts = {column: rows[column].map(redact) for column in ("cause", "traceback")}
    experiment.log_table(run_id, "failures.csv", rows.assign(**texts))


def _literal(text: str) -> str:
    """MLflow renders a run's description as Markdown, which must not act on users' names."""
    return re.sub(r"[<>&*_`\[\]\\#|~]", lambda found: f"&#{ord(found[0])};", text)
