"""A study's data as tidy CSV files: one row per observation, one column per variable."""

from pathlib import Path

import numpy as np
import pandas as pd

from optscout.formats.tables import write_csv
from optscout.performance.runs import CELL

_RUN_KEY = [*CELL, "instance", "repetition"]


def write_tidy(runs: pd.DataFrame, ert: pd.DataFrame, features: pd.DataFrame, folder: Path) -> None:
    """Write runs.csv, improvements.csv, ert.csv and features.csv, but none that would be empty.

    `improvements.csv` has a row for each point of each run's trace. `read_ert_table` reads
    `ert.csv`.
    """
    tables = {"ert": ert, "features": features}
    if len(runs):
        traces = runs["trace_values"].tolist()
        tables["runs"] = runs.drop(columns=["trace_evaluations", "trace_values"]).assign(
            best_value=[values[-1] if len(values) else np.nan for values in traces]
        )
        owner = np.repeat(np.arange(len(runs)), [len(values) for values in traces])
        keys = runs[_RUN_KEY].iloc[owner]
        tables["improvements"] = keys.assign(
            evaluation=np.concatenate(runs["trace_evaluations"].tolist()).astype(np.int64),
            value=np.concatenate(traces),
        )
    for name, table in tables.items():
        if len(table):
            write_csv(table, Path(folder) / f"{name}.csv")
