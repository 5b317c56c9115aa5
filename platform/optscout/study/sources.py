"""ERTs from any mix of workspaces, archives and tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from optscout.errors import InputError
from optscout.formats.sources import read_source
from optscout.performance.ert import ert_table
from optscout.study import history
from optscout.study.imports import at_target
from optscout.study.measurements import load_runs
from optscout.study.spec import Study
from optscout.study.workspace import MANIFEST, Workspace

DEFAULT_TARGET: float = Study.model_fields["target"].default


def ert_of(
    sources: Sequence[str], targets: Sequence[float] | None, *, allow_incomplete: bool
) -> pd.DataFrame:
    """Each source's ERTs in turn. Runs from different sources are never pooled."""
    tables = []
    for source in sources:
        wanted = targets or [DEFAULT_TARGET]
        if "://" in source or Path(source, MANIFEST).is_file():
            workspace = Workspace(source)
            plan = history.latest(workspace).plan()
            wanted = targets or [plan.study.target]
            if plan.study.optimizers and min(wanted) < plan.study.stop_precision:
                raise InputError(
                    f"the runs in {source} were stopped at {plan.study.stop_precision:g}, "
                    f"so they say nothing of the target {min(wanted):g}"
                )
            runs, imported, _ = load_runs(workspace, plan, allow_incomplete=allow_incomplete)
            frames = [runs, *imported]
        else:
            frames = [read_source(Path(source))]
        for frame in frames:
            if "ert" in frame:
                tables.append(pd.concat(at_target(frame, t) for t in set(wanted)).sort_index())
            else:
                tables.append(ert_table(frame, wanted))
    return pd.concat(tables, ignore_index=True)
