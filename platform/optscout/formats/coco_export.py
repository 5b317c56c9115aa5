"""Runs as COCO's logs, which cocopp turns into its tables and figures."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from optscout.arrays import Floats, Ints
from optscout.errors import DataWarning, InputError
from optscout.formats.logs import COCO_SUITES
from optscout.formats.text import some, write_text
from optscout.performance.runs import in_reading_order, optima

_BLOCK_HEADER = (
    "% f evaluations | g evaluations | best noise-free fitness - Fopt ({:.12e}) + sum g_i+ "
    "| measured fitness | best measured fitness or single-digit g-values\n"
)
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def write_coco(runs: pd.DataFrame, folder: Path) -> list[Path]:
    """Write one folder of logs per algorithm, replacing an earlier export there.

    cocopp takes one suite at a time, so with several suites each has its own folders. Runs on
    problems that are not COCO's are left out with a warning.

    Returns
    -------
    list of Path
        The folders to give to cocopp.
    """
    held = runs["suite"].isin(COCO_SUITES) & runs["function"].astype(str).str.isdecimal()
    others = some(runs.loc[~held, "suite"].unique().tolist())
    cause = f"COCO's format holds the suites {', '.join(COCO_SUITES)}, not {others}"
    if not held.any():
        raise InputError(f"{cause}; export to CSV instead" if len(runs) else "there are no runs")
    if not held.all():
        warnings.warn(f"{cause}; {(~held).sum()} runs are left out", DataWarning, stacklevel=2)
    runs = in_reading_order(runs.assign(optimum=optima(runs))[held])

    experiments = list(runs.groupby(["algorithm", "suite"], sort=False))
    one_suite = runs["suite"].nunique() == 1
    labels = (f"{name}" if one_suite else f"{name}_{suite}" for (name, suite), _ in experiments)
    folders = [Path(folder) / name for name in _folder_names(labels)]
    for destination, ((algorithm, suite), own) in zip(folders, experiments, strict=True):
        for stale in destination.glob("optscout_f*.info"):
            stale.unlink()
        for function, of_function in own.groupby("function", sort=False):
            _write_function(destination, str(algorithm), str(suite), str(function), of_function)
    return folders


def _write_function(
    folder: Path, algorithm: str, suite: str, function: str, runs: pd.DataFrame
) -> None:
    index = []
    for dimension, own in runs.groupby("dimension"):
        path = f"data_f{function}/optscout_f{function}_DIM{dimension}"
        blocks, items = [], []
        for run in own.sort_values(["repetition", "instance"]).to_dict("records"):
            values, optimum = run["trace_values"], run["optimum"]
            blocks.append(_block(run["trace_evaluations"], values, run["evaluations"], optimum))
            gap = values[-1] - optimum if len(values) else np.inf
            items.append(f"{run['instance']}:{max(run['evaluations'], 1)}|{gap:.1e}")
        # Every improvement is logged, so one text serves for fixed targets and for fixed budgets.
        for suffix in (".dat", ".tdat"):
            write_text(folder / (path + suffix), "".join(blocks))
        index += [
            f"suite = '{suite}', funcId = {function}, DIM = {dimension}, Precision = 1.000e-08, "
            f"algId = '{_escaped(algorithm)}', logger = 'bbob', data_format = 'bbob-new2'",
            "% Exported by optscout",
            ", ".join([f"{path}.dat", *items]),
        ]
    write_text(folder / f"optscout_f{function}.info", "\n".join(index) + "\n")


def _block(evaluations: Ints, values: Floats, length: int, optimum: float) -> str:
    rows = list(zip(evaluations.tolist(), values.tolist(), strict=True))
    if np.isnan(optimum):  # No run on the instance saw a finite value.
        optimum = 0.0
    # cocopp takes a run's length from its last row.
    if not rows or rows[-1][0] < length:
        rows.append((max(length, 1), rows[-1][1] if rows else np.inf))
    # Seventeen digits keep every comparison with a target as it was.
    return _BLOCK_HEADER.format(optimum) + "".join(
        f"{count} 0 {value - optimum:+.16e} {value:+.9e} {value:+.9e}\n" for count, value in rows
    )


def _escaped(name: str) -> str:
    """cocopp splits a header at commas and reads each field as a Python literal."""
    return re.sub(r"""['"\\,=%\x00-\x1f]""", lambda match: f"\\x{ord(match[0]):02x}", name)


def _folder_names(labels: Iterable[str]) -> list[str]:
    """Names that are harmless on any file system, and distinct even where case is ignored."""
    names: dict[str, str] = {}
    for label in labels:
        stem = re.sub(r"[^\w()+-]+", "_", label)[:60].strip("_-") or "algorithm"
        name, copy = f"{stem}_" if _WINDOWS_DEVICE.fullmatch(stem) else stem, 1
        while name.casefold() in names:
            copy += 1
            name = f"{stem}-{copy}"
        names[name.casefold()] = name
    return list(names.values())
