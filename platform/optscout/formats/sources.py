"""Performance data from elsewhere, in whichever format it comes."""

import warnings
from pathlib import Path

import pandas as pd

from optscout.errors import DataWarning, InputError
from optscout.formats.bundle import ARCHIVE_SUFFIX, open_bundle
from optscout.formats.coco import read_coco
from optscout.formats.ioh import read_ioh
from optscout.formats.logs import Notes, runs_frame
from optscout.formats.sheet import read_sheet
from optscout.formats.tables import read_ert_table
from optscout.formats.text import some
from optscout.formats.traces import EVALUATION, read_traces


def read_source(path: Path, *, at_budgets: bool = False) -> pd.DataFrame:
    """Read COCO or IOHprofiler logs, in a folder or an archive, or a table of traces or ERTs.

    With `at_budgets`, logs that cannot give the best value at a budget are pointed out.

    Returns
    -------
    DataFrame
        A runs frame, or an ERT frame. Only the latter has a column `ert`.

    Warns
    -----
    DataWarning
        Once for each kind of gap or oddity, such as an interrupted run.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_file() and path.suffix.lower() in (".info", ".json"):
        raise InputError(f"{path} is not a table; for an experiment's logs, give their folder")
    if not path.is_dir() and not ARCHIVE_SUFFIX.search(path.name):
        sheet = read_sheet(path)
        traces = sheet.find("ert") is None and sheet.find(*EVALUATION) is not None
        return read_traces(sheet) if traces else read_ert_table(sheet)

    notes = Notes()
    with open_bundle(path) as bundle:
        series = [*read_coco(bundle, notes), *read_ioh(bundle, notes)]
    runs = runs_frame(series, bundle.name, notes)
    for name in notes.untimed if at_budgets else ():
        notes.add("without their .tdat rows, values at a budget come out too high", name)
    remarks = [f"{kind}: {some(places)}" for kind, places in notes.places.items()]
    if bundle.archives:
        remarks.append(f"archives within it are not opened; give each: {some(bundle.archives)}")
    if runs.empty:
        cause = "; ".join(remarks) or "it has no .info files and no IOHprofiler_* files"
        raise InputError(f"{path} holds no COCO or IOHprofiler runs; {cause}")
    for remark in remarks:
        warnings.warn(f"{path}: {remark}", DataWarning, stacklevel=2)
    return runs
