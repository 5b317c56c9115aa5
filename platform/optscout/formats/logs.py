"""What COCO's and IOHprofiler's logs share: blocks of rows, which become a frame of runs."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from optscout.arrays import Floats, Ints
from optscout.performance.runs import RUN_COLUMNS, in_reading_order

COCO_SUITES = (
    *("bbob", "bbob-noisy", "bbob-largescale", "bbob-mixint", "bbob-boxed", "bbob-constrained"),
)
INTERRUPTED = "interrupted runs count up to their last logged row"
UNMATCHED = "runs that only the index or only the data file has are left out"

# The names that the loggers and their example scripts come with.
_PLACEHOLDER = re.compile(
    r"|alg|algo|algorithm|none|default|unknown|(put|my|your)?[ _-]?(algorithm|alg)[ _-]?(name|id)",
    re.IGNORECASE,
)
# What COCO's example experiment adds to the name of each batch's folder.
_BATCH = re.compile(r"[_-]?batch_?\d+(_?of_?\d+)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Block:
    """One run's rows in a data file: evaluation counts and values, both of shape (rows,)."""

    evaluations: Ints
    values: Floats


class LoggedRun(NamedTuple):
    """A run with values to be minimised. `evaluations` is 0 where only its block can tell."""

    instance: int
    evaluations: int
    block: Block


@dataclass(frozen=True, eq=False)
class Series:
    """The runs of one algorithm on one problem that one data file holds.

    `folder` is where in the source the experiment lies.
    """

    algorithm: str
    folder: str
    suite: str
    function: str
    dimension: int
    optimum: float
    runs: list[LoggedRun]


class Notes:
    """Oddities by kind, so that a thousand alike make one warning.

    `untimed` lists the data files that give the best value at targets, but not at budgets.
    """

    def __init__(self) -> None:
        self.places: dict[str, list[str]] = defaultdict(list)
        self.untimed: list[str] = []

    def add(self, kind: str, place: str) -> None:
        if place not in self.places[kind][-1:]:
            self.places[kind].append(place)


def suite_name(typed: str) -> str:
    """A suite's name in plain small letters, without the punctuation that was typed around it."""
    folded = unicodedata.normalize("NFKC", typed).lower()
    visible = "".join(c for c in folded if unicodedata.category(c) != "Cf")
    name = re.sub(r"^[\s.,;:!。、'\"‘’“”]+|[\s.,;:!。、'\"‘’“”]+$", "", visible)
    return "bbob-boxed" if name == "sbox-cost" else name  # Its earlier name.


def read_blocks(
    text: str, name: str, notes: Notes, *, value_column: int, count_columns: int = 1
) -> list[Block]:
    """Split a data file at its header lines.

    A row's evaluations are the sum of its first `count_columns` cells.
    """
    blocks: list[list[tuple[int, float]]] = [[]]
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        cells = line.split(None, value_column + 1)
        if not cells:
            continue
        if cells[0][0] in '%"' or cells[0][0].isalpha():
            blocks.append([])
            continue
        try:
            # A last line that was cut inside its value would still read as a number.
            if number == len(lines) and len(cells) <= value_column + 1:
                raise ValueError(line)
            count = sum(int(float(cell)) for cell in cells[:count_columns])
            if not 0 <= count < 2**62:
                raise ValueError(line)
            blocks[-1].append((count, float(cells[value_column])))
        except (ValueError, IndexError, OverflowError):
            notes.add("unreadable or unfinished lines are left out", f"{name}, line {number}")
    return [
        Block(np.array([row[0] for row in rows]), np.array([row[1] for row in rows]))
        for rows in blocks
        if rows
    ]


def runs_frame(series: Sequence[Series], source: str, notes: Notes) -> pd.DataFrame:
    """Turn what the logs hold into a runs frame, reading copies of a data file once."""
    rows = []
    repetitions: Counter[tuple[object, ...]] = Counter()
    seen: set[tuple[object, ...]] = set()
    for one in _named([one for one in series if one.runs], source, notes):
        cell = (one.algorithm, one.suite, one.function, one.dimension)
        content = [(i, n, b.evaluations.tobytes(), b.values.tobytes()) for i, n, b in one.runs]
        if (*cell, *content) in seen:
            notes.add("copies of other runs are read once", one.folder or source)
            continue
        seen.add((*cell, *content))
        for instance, evaluations, block in one.runs:
            length = max(evaluations, int(block.evaluations.max()))
            repetitions[*cell, instance] += 1
            repetition = repetitions[*cell, instance]
            rows.append((*cell, instance, repetition, length, one.optimum, *improvements(block)))
    return in_reading_order(pd.DataFrame(rows, columns=RUN_COLUMNS)).reset_index(drop=True)


def improvements(block: Block) -> tuple[Ints, Floats]:
    order = np.argsort(block.evaluations, kind="stable")
    values = np.where(np.isfinite(block.values), block.values, np.inf)[order]
    improves = values < np.minimum.accumulate(np.append(np.inf, values[:-1]))
    # Logs that count from zero have still spent an evaluation.
    return np.maximum(block.evaluations[order][improves], 1), values[improves]


def _named(series: list[Series], source: str, notes: Notes) -> list[Series]:
    """Replace names that say nothing with the name of the source, or of a folder."""
    covered: dict[str, set[tuple[object, ...]]] = defaultdict(set)
    nameless = {one for one in series if _PLACEHOLDER.fullmatch(one.algorithm)}
    homes = {one.folder: posixpath.normpath(_BATCH.sub("", f"./{one.folder}")) for one in nameless}
    for one in nameless:
        problem = one.suite, one.function, one.dimension
        covered[homes[one.folder]].update((*problem, run.instance) for run in one.runs)
    names: dict[str, str] = {}
    experiments = _experiments(covered, sorted(covered), 0)
    paths = [posixpath.commonpath(folders) for folders in experiments]
    short = [posixpath.basename(path) for path in paths]
    for folders, name in zip(
        experiments, short if len({*short}) == len(short) else paths, strict=True
    ):
        is_alone = len(experiments) == 1 and len(nameless) == len(series)
        names |= dict.fromkeys(folders, source if is_alone else name or source)
        if not is_alone:
            notes.add("algorithms without a name are told apart by their folder", name or source)
        problems = [key for folder in folders for key in {key[:3] for key in covered[folder]}]
        if len(set(problems)) < len(problems):
            for folder in folders:
                notes.add("unnamed logs that share out instances are read as one algorithm", folder)
    return [
        replace(one, algorithm=names[homes[one.folder]]) if one in nameless else one
        for one in series
    ]


def _experiments(
    covered: dict[str, set[tuple[object, ...]]], folders: list[str], depth: int
) -> list[list[str]]:
    """Group folders under the highest ones in which no instance of a problem occurs twice.

    Batches of one experiment share out the instances, whereas rivals repeat them.
    """
    parts = [covered[folder] for folder in folders]
    if sum(map(len, parts)) == len(set().union(*parts)):
        return [folders] if folders else []
    branches = defaultdict(list)
    for folder in folders:
        branches[tuple(folder.split("/")[: depth + 1])].append(folder)
    return [group for own in branches.values() for group in _experiments(covered, own, depth + 1)]
