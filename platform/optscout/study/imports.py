"""Performance data from outside a study. A copy is kept, so that the workspace stands alone."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from optscout.errors import InputError, OptscoutError, unknown
from optscout.formats.bundle import ARCHIVE_SUFFIX
from optscout.formats.published import fetch
from optscout.formats.sources import read_source
from optscout.formats.traces import fill_in
from optscout.study.plan import Plan
from optscout.study.spec import DataSource
from optscout.workspace.shards import to_parquet
from optscout.workspace.workspace import Workspace

PROBLEM = ["suite", "function", "dimension"]
# Suites that differ from one of COCO's only in that their box is hard, and so take its data.
SAME_FUNCTIONS = {"bbob-hard": "bbob"}


@dataclass(frozen=True)
class Imported:
    """The part of a source that a study uses, as a file for its workspace."""

    name: str
    content: bytes
    coverage: dict[str, set[tuple[str, str, int]]]


def import_source(source: DataSource, folder: Path, plan: Plan) -> Imported:
    """Read an archive or an ERT table, and keep the rows on the study's problems."""
    suites = [problems.suite for problems in plan.study.problems]
    if source.published:
        path = fetch(source.published, *(SAME_FUNCTIONS.get(suite, suite) for suite in suites))
    else:
        path = folder / Path(source.origin).expanduser()
    frame = read_source(path, at_budgets=plan.study.costs.measure == "fixed-budget")
    for name in source.algorithms or ():
        if name not in (present := set(frame["algorithm"])):
            raise InputError(unknown("algorithm", name, present))
    if source.algorithms:
        frame = frame[frame["algorithm"].isin(source.algorithms)]
    if source.label:
        if frame["algorithm"].nunique() > 1:
            raise InputError("a `label` needs one algorithm; pick it with `algorithms`")
        frame = frame.assign(algorithm=source.label)
    elif source.published and frame["algorithm"].nunique() == 1:
        # The names inside published logs often say nothing.
        frame = frame.assign(algorithm=ARCHIVE_SUFFIX.sub("", Path(source.published.strip()).name))

    if "ert" in frame:
        if plan.study.costs.measure != "ert":
            raise InputError(f"an ERT table cannot give the measure {plan.study.costs.measure!r}")
        frame = at_target(frame, plan.study.target)
    held = set(frame["suite"])
    for ours, theirs in SAME_FUNCTIONS.items():
        if ours in suites and ours not in held:
            same = frame[frame["suite"] == theirs].assign(suite=ours)
            frame = pd.concat([frame, same], ignore_index=True) if len(same) else frame
    wanted = {(problem.suite, problem.function, problem.dimension) for problem in plan.problems}
    kept = frame[pd.MultiIndex.from_frame(frame[PROBLEM]).isin(wanted)]
    if kept.empty:
        listed = "; ".join(f"{c} {', '.join(map(str, frame[c].unique()[:24]))}" for c in PROBLEM)
        raise InputError(f"{source.origin} has none of the study's problems, only {listed}")
    for problem in plan.problems if "start_value" in kept else ():
        if problem.own:
            place = [problem.suite, problem.function, problem.dimension]
            its = kept.index[kept[PROBLEM].eq(place).all(axis=1)]
            fill_in(kept := kept.copy(), its, problem.build(np.random.default_rng(0)))

    content = to_parquet(pa.Table.from_pandas(kept, preserve_index=False))
    coverage = {
        str(algorithm): set(rows[PROBLEM].itertuples(index=False, name=None))
        for algorithm, rows in kept.groupby("algorithm", sort=False)
    }
    name = f"imports/{hashlib.sha256(content).hexdigest()[:32]}.parquet"
    return Imported(name, content, coverage)


def at_target(table: pd.DataFrame, target: float) -> pd.DataFrame:
    """The rows of an ERT table for one target."""
    rows = table[np.isclose(table["target"], target, rtol=1e-9, atol=0)]
    if rows.empty:
        listed = ", ".join(f"{value:g}" for value in table["target"].unique())
        raise InputError(f"the table has no ERTs for the target {target:g}, only for {listed}")
    return rows


def stored_imports(workspace: Workspace, plan: Plan) -> Iterator[pd.DataFrame]:
    """The study's outside data: frames of runs, and frames of ERTs."""
    for i, source in enumerate(plan.study.data):
        content = workspace.store.read(plan.revisions[f"data:{i}"])
        try:
            yield pq.read_table(pa.BufferReader(content or b"")).to_pandas()
        except (OSError, pa.ArrowException) as error:
            raise OptscoutError(
                f"the workspace's copy of {source.origin} is missing or damaged; "
                "run the study again"
            ) from error
