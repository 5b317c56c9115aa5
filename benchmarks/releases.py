"""An earlier release as an optimizer, for a study that runs in a clone of this repository."""

import re
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from importlib import import_module
from io import BytesIO
from pathlib import Path

import numpy as np

import optscout


def auto(objective, rng, commit):
    bounds = np.column_stack([objective.lower, objective.upper])
    _library(commit).minimize(objective, bounds, objective.budget, x0=objective.x0, seed=rng)


@cache
def _library(commit):
    """That commit's library under a name of its own, so that it can be imported beside today's."""
    name = f"optscout_{commit}"
    folder = Path(tempfile.gettempdir()) / name
    if not (folder / name).exists():
        command = ["git", "archive", f"{commit}:platform/optscout"]
        packed = subprocess.check_output(command, cwd=Path(optscout.__file__).parents[2])
        with tarfile.open(fileobj=BytesIO(packed)) as archive:
            archive.extractall(folder / "unpacked", filter="data")
        for file in (folder / "unpacked").rglob("*.py"):
            file.write_text(re.sub(r"\boptscout(?=\.| import)", name, file.read_text()))
        (folder / "unpacked").rename(folder / name)
    sys.path.append(str(folder))
    return import_module(name)
