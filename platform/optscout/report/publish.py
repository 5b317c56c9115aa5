"""Keeping a report in the workspace, and knowing when the one there is still current."""

import math
import re
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from optscout.study import history
from optscout.study.history import Invocation, Summary
from optscout.study.units import fingerprint
from optscout.workspace.workspace import Workspace

if TYPE_CHECKING:
    from optscout.study.findings import Findings

REPORT = "report"
PAGE = f"{REPORT}/report.html"
_RECORD = f"{REPORT}/summary.json"
_LINK = re.compile(r'href="((?:figures|tables)/[\w-]+\.\w+)"')
# Raise this whenever the same results would get another verdict or page.
_REVISION = 5


def publish(
    workspace: Workspace, invocation: Invocation, results: "Findings", selector: str | None
) -> Summary:
    """Replace the workspace's report."""
    from optscout.report.verdict import verdict
    from optscout.report.winner import standings

    workspace.store.delete(_RECORD)
    store_report(workspace, results, REPORT)
    summary = Summary(verdict(results), _metrics(results), selector, standings(results))
    record = {"source": _source(invocation), "complete": results.complete, **asdict(summary)}
    workspace.write_record(_RECORD, record)
    return summary


def store_report(workspace: Workspace, results: "Findings", place: str) -> str:
    """Write a report into a folder of the workspace, and return its page's name."""
    from optscout.report.page import write_report

    store, page = workspace.store, f"{place}/report.html"
    # The page links to every file of its own, and others are the user's.
    earlier = _LINK.findall((store.read(page) or b"").decode(errors="replace"))
    with TemporaryDirectory() as folder:
        write_report(results, Path(folder))
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        names = {f"{place}/{path.relative_to(folder).as_posix()}": path for path in files}
        for name, path in names.items():
            store.write(name, path.read_bytes())
    for stale in {f"{place}/{name}" for name in earlier} - names.keys():
        store.delete(stale)
    return page


def is_outdated(workspace: Workspace, invocation: Invocation, results: "Findings") -> bool:
    """Whether the study has changed since, or has been run again to fill gaps in these results."""
    last = history.latest(workspace)
    if _source(last) != _source(invocation):
        return True
    has_moved_on = last.id != invocation.id or published(workspace, last) is not None
    return has_moved_on and not results.complete


def published(workspace: Workspace, invocation: Invocation) -> Summary | None:
    """The summary of the workspace's report, if it is of this very study, and of all of it."""
    record = workspace.read_record(_RECORD)
    if not record or record.pop("source") != _source(invocation) or not record.pop("complete"):
        return None
    return Summary(**record) if PAGE in workspace.store.names(REPORT) else None


def _source(invocation: Invocation) -> str:
    parts = invocation.study, invocation.text, invocation.revisions, invocation.versions
    return fingerprint(_REVISION, *parts)


def _metrics(results: "Findings") -> dict[str, float]:
    """The figures to follow from one invocation to the next."""
    metrics: dict[str, float] = {}
    for position, each in enumerate(results.validations):
        settings, summary = each.validation.settings, each.validation.summary.set_index("selector")
        model = summary.loc["model-charged" if "model-charged" in summary.index else "model"]
        figures = {
            "selector_cost": model["geometric_mean"],
            "single_best_cost": summary["geometric_mean"]["single-best"],
            "oracle_cost": summary["geometric_mean"]["oracle"],
            "gap_closed": model["gap_closed"],
        }
        prefix = (
            f"{settings.protocol}.{settings.holdout}.{each.feature_set}."
            if position or results.plan
            else ""
        )
        metrics |= {prefix + name: float(value) for name, value in figures.items()}
    for position, test in enumerate(results.plan.tests if results.plan else ()):
        means = test.costs.map(math.log).mean()
        saved = means["single-best"] - means["plan"]
        names = {"selector": "plan", "single_best": "single-best", "oracle": "oracle"}
        figures = {f"{name}_cost": math.exp(means[column]) for name, column in names.items()}
        figures["gap_closed"] = saved / means["single-best"] if means["single-best"] else math.nan
        metrics |= {f"{test.name}." * bool(position) + k: float(v) for k, v in figures.items()}
    for tuned in results.tuning:
        metrics[f"tuned_cost.{tuned.entry.shown}"] = tuned.members[0].ratio.value
    return {name: value for name, value in metrics.items() if math.isfinite(value)}
