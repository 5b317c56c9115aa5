"""`learn`: a policy from the journals or the workspace of earlier problems."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

import numpy as np

from optscout.auto.prior.file import Prior
from optscout.errors import DataWarning, InputError
from optscout.session import arguments
from optscout.session.learn.basins import basins
from optscout.session.learn.report import report
from optscout.session.learn.sources import Earlier, from_journal, from_workspace

Location: TypeAlias = str | os.PathLike[str]

_POPULATION_SHARE = 0.5  # Of the problems, from which a population opens the search.


@dataclass(frozen=True, repr=False)
class LearnedPolicy:
    """What `learn` found. Printing it shows the `report`."""

    _prior: Prior
    report: str

    def save(self, path: Location) -> None:
        """Write the file that `policy=` takes. Only an earlier policy is overwritten."""
        file = arguments.path("path", path)
        try:
            held = file.read_bytes() if file.is_file() else b""
            if held and b'"optscout_policy"' not in held:
                raise InputError(f"{file} exists and is not a policy; name another file")
            file.write_text(self._prior.text(), "utf-8")
        except OSError as error:
            raise InputError(f"cannot write the policy {file}: {error.strerror}") from error

    def __repr__(self) -> str:
        return self.report


def learn(sources: Location | Iterable[Location]) -> LearnedPolicy:
    """Learn from earlier problems of one kind how to solve the next. It evaluates nothing.

    Parameters
    ----------
    sources : path, or iterable of paths
        Journals of `minimize` or `Session`, folders of them (`*.jsonl`), or workspaces. All must
        have the same coordinates, in the same order and units. Their bounds may differ.

    Returns
    -------
    LearnedPolicy
        Its `save(path)` writes the file for `minimize(..., policy=path)`.

    Warns
    -----
    DataWarning
        For each source in which no evaluation worked. It is left out.
    """
    with np.errstate(all="ignore"):
        problems, skipped = _read(sources)
        if not problems:
            raise InputError(
                f"there is nothing to learn from: no evaluation worked in {skipped[0]}"
            )
        first = problems[0]
        for other in problems:
            if len(other.x) != len(first.x):
                raise InputError(
                    f"one policy serves one dimension, but {first.source} has {len(first.x)} "
                    f"coordinates and {other.source} has {len(other.x)}; learn from each kind apart"
                )
        for source in skipped:
            warnings.warn(f"{source} is left out: no evaluation worked", DataWarning, stacklevel=2)
        populous = np.mean([problem.by_population for problem in problems]) > _POPULATION_SHARE
        prior = Prior(
            optscout_policy=2,
            provenance={
                "learned": datetime.now(UTC).isoformat(timespec="seconds"),
                "problems": [
                    {"source": p.source, "evaluations": p.evaluations, "solved_by": p.solver}
                    for p in problems
                ],
                "left_out": skipped,
            },
            opening="population" if populous else "descent",
            basins=basins(problems),
        )
        return LearnedPolicy(prior, report(prior, problems))


def _read(sources: Location | Iterable[Location]) -> tuple[list[Earlier], list[str]]:
    """The problems, and the sources that hold none. A source that is named twice counts once."""
    several = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    found: dict[object, tuple[str, list[Earlier]]] = {}
    for given in sources if several else [sources]:  # type: ignore[union-attr]
        path = arguments.path("each source", given)
        if "://" in str(given):
            found[given] = str(given).rpartition("@")[2], from_workspace(str(given))
        elif (path / "optscout.json").is_file():
            found[path.resolve()] = str(path), from_workspace(str(path))
        else:
            for file in _journals(path):
                problem = from_journal(file)
                found[file.resolve()] = str(file), [problem] if problem else []
    if not found:
        raise InputError("learn needs at least one journal or workspace")
    problems = [problem for _, held in found.values() for problem in held]
    return problems, [name for name, held in found.values() if not held]


def _journals(path: Path) -> list[Path]:
    files = sorted(path.glob("[!.]*.jsonl")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} is not a workspace, and holds no journal (*.jsonl)")
    return files
