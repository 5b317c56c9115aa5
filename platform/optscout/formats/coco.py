"""Reading COCO's logs (Hansen et al., 2021), from the 2009 format on, and writing them."""

import posixpath
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from optscout.arrays import Floats, Ints
from optscout.errors import DataWarning, InputError
from optscout.formats.bundle import Bundle
from optscout.formats.ioh import from_old_log
from optscout.formats.logs import (
    COCO_SUITES,
    INTERRUPTED,
    UNMATCHED,
    Block,
    LoggedRun,
    Notes,
    Series,
    read_blocks,
    suite_name,
)
from optscout.formats.text import some, to_name, to_number, write_text
from optscout.performance.runs import in_reading_order, optima

_BEST_COLUMN = 2
_OLD_IOH = '"function evaluation"'
# A data file has a row at least once a decade, so it ends within this factor of the index's value.
_LOGGING_STEP = 10.5

# An interrupted logger leaves no newline, so the next header can start in the middle of a line.
_HEADER = re.compile(r"(?:suite\s*=[^,\n]*,\s*)?funcId\s*=")
_FIELD = re.compile(r"""(\w+)\s*=\s*(?:(['"])(.*?)\2(?=\s*(?:,\s*\w+\s*=|,?\s*$|%))|([^,]*))""")
_ITEM = re.compile(r"(\d+)\s*:\s*([\d.e+]+)\s*\|\s*(\S*)", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|[\\'])")
_BLOCK_HEADER = (
    "% f evaluations | g evaluations | best noise-free fitness - Fopt ({:.12e}) + sum g_i+ "
    "| measured fitness | best measured fitness or single-digit g-values\n"
)
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


class _Item(NamedTuple):
    """A run as the index lists it. `evaluations` is None if the run never finished."""

    instance: int
    evaluations: int | None
    value: str


@dataclass(frozen=True)
class _IndexEntry:
    """One header with its list of runs. Keys of `fields` are in lower case."""

    fields: dict[str, str]
    function: str
    dimension: int
    data_path: str
    items: tuple[_Item, ...]


def read_coco(bundle: Bundle, notes: Notes) -> list[Series]:
    """Read every run that the `.info` files list. Values are f − f_opt."""
    # A restarted experiment appends to its data file, and lists it in a second entry.
    by_data_file: dict[tuple[str, str], list[_IndexEntry]] = defaultdict(list)
    for name in bundle.names(".info"):
        for entry in _read_entries(bundle.text(name), f"{bundle.path / name}", notes):
            if data_file := bundle.beside(name, entry.data_path):
                by_data_file[posixpath.dirname(name), data_file].append(entry)
            else:
                notes.add("runs whose data file is missing are left out", entry.data_path)

    listed = {data_file for _, data_file in by_data_file}
    for name in bundle.names(".dat"):
        if name not in listed and "_DIM" in name and bundle.text(name).startswith(("%", _OLD_IOH)):
            notes.add("data files that no index lists are left out", name)

    series = []
    for (folder, data_file), entries in by_data_file.items():
        text = bundle.text(data_file)
        is_ioh = text.startswith(_OLD_IOH)
        blocks = _blocks(text, data_file, notes)
        if sum(len(entry.items) for entry in entries) > len(blocks):
            entries = _without_copies(entries, data_file, notes)
        items = [(entry, item) for entry in entries for item in entry.items]
        blocks, is_whole = _with_timed_rows(bundle, data_file, blocks, notes)
        if not is_whole and not is_ioh:
            notes.untimed.append(data_file)
        # The index gives no length for an unfinished run, and counts no constraint evaluations.
        unfinished = any(item.evaluations is None for _, item in items)
        if not is_whole and (unfinished or "constrained" in _suite(entries[0])):
            notes.add(
                "without their .tdat rows, failed runs may count too few evaluations", data_file
            )
        matched = _match(items, blocks, not is_ioh, data_file, notes)
        for entry in entries:
            one = Series(
                algorithm=to_name(entry.fields.get("algid", "").strip()),
                folder=folder,
                suite=_suite(entry),
                function=entry.function,
                dimension=entry.dimension,
                optimum=0.0,
                runs=[run for owner, run in matched if owner is entry],
            )
            series.append(from_old_log(one, entry.fields, data_file) if is_ioh else one)
    return series


def _suite(entry: _IndexEntry) -> str:
    # Old logs name no suite, and some name bbob for the noisy functions too.
    suite = suite_name(entry.fields.get("suite") or "") or "bbob"
    is_noisy = entry.function.isdecimal() and 101 <= int(entry.function) <= 130
    return "bbob-noisy" if suite == "bbob" and is_noisy else suite


def _blocks(text: str, name: str, notes: Notes) -> list[Block]:
    # Column two counts constraint evaluations in the new format, and is a value in the old.
    # As in cocopp, a run's cost is the sum of both kinds of evaluation.
    counts = 2 if "g evaluations" in text.partition("\n")[0] else 1
    return read_blocks(text, name, notes, value_column=_BEST_COLUMN, count_columns=counts)


def _with_timed_rows(
    bundle: Bundle, name: str, blocks: list[Block], notes: Notes
) -> tuple[list[Block], bool]:
    """Add each run's rows of the `.tdat` file, and tell whether every run had some.

    A `.dat` file has a row when a target is crossed, and a `.tdat` file when a number of
    evaluations is reached. Only the latter knows the best value at a budget.
    """
    timed_name = bundle.beside(name, posixpath.basename(name)[:-3] + "tdat")
    timed = _blocks(bundle.text(timed_name), timed_name, notes) if timed_name else []
    merged, found, first = list(blocks), 0, 0
    for place, block in enumerate(blocks):
        # An interruption can leave a run in one file alone.
        later = [place] if len(timed) == len(blocks) else range(first, len(timed))
        for twin in (j for j in later if _same_run(block, timed[j])):
            evaluations = np.append(block.evaluations, timed[twin].evaluations)
            merged[place] = Block(evaluations, np.append(block.values, timed[twin].values))
            found, first = found + 1, twin + 1
            break
    return merged, found == len(blocks)


def _same_run(one: Block, other: Block) -> bool:
    """Tell whether two blocks agree at the evaluations that both have."""
    _, i, j = np.intersect1d(one.evaluations, other.evaluations, return_indices=True)
    return np.allclose(one.values[i], other.values[j], rtol=1e-4, atol=0, equal_nan=True)


def _without_copies(entries: list[_IndexEntry], name: str, notes: Notes) -> list[_IndexEntry]:
    distinct = [entry for place, entry in enumerate(entries) if entry not in entries[:place]]
    if len(distinct) < len(entries):
        notes.add("copies of other runs are read once", name)
    return distinct


def _match(
    items: list[tuple[_IndexEntry, _Item]],
    blocks: list[Block],
    by_value: bool,
    name: str,
    notes: Notes,
) -> list[tuple[_IndexEntry, LoggedRun]]:
    """Pair the index's runs with the data file's, which only their order connects.

    Where one file has more runs than the other, those that fit nothing are passed over.
    """
    items = [(entry, item) for entry, item in items if item.evaluations != 0]
    matched = []
    i = j = 0
    while i < len(items) and j < len(blocks):
        entry, item = items[i]
        surplus = (len(blocks) - j) - (len(items) - i)
        is_last = j == len(blocks) - 1
        # With equal counts the order is trusted, but the last block may have been cut short.
        trusted = not by_value or (surplus == 0 and not is_last)
        if item.evaluations is None:
            fits, length = surplus >= 0, 0
        elif trusted or _fits(item, blocks[j], exactly=surplus != 0):
            fits, length = True, item.evaluations
        else:
            fits, length = is_last and not any(_fits(o, blocks[j], True) for _, o in items[i:]), 0
        if fits:
            matched.append((entry, LoggedRun(item.instance, length, blocks[j])))
            if not length:
                notes.add(INTERRUPTED, name)
        i, j = i + (fits or surplus < 0), j + (fits or surplus >= 0)
    if len(matched) < max(len(items), len(blocks)):
        notes.add(UNMATCHED, name)
    return matched


def _fits(item: _Item, block: Block, exactly: bool) -> bool:
    """Tell whether a block gets as far as the index says and, if `exactly`, no further."""
    listed = to_number(item.value)
    best = np.fmin.reduce(block.values)
    if listed is None or not np.isfinite(listed):
        return True
    # The 2009 index subtracts the final target of 1e-8, and no logger need record more than that.
    reached = max(listed + 1e-8, 1e-8)
    if exactly and best < 0.9 * listed - 1e-8:
        return False
    return bool(best <= _LOGGING_STEP * reached)


def _read_entries(text: str, name: str, notes: Notes) -> list[_IndexEntry]:
    """Read the entries of one `.info` file. A file of another kind has none."""
    if re.search(r"indicator\s*=|suite\s*=\s*.bbob-biobj", text):
        raise InputError(f"{name} holds multi-objective runs; only single objectives are supported")
    starts = [match.start() for match in _HEADER.finditer(text) if not _in_comment(text, match)]
    entries = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        header, *lines = text[start:end].split("\n")
        fields = {
            key.lower(): _unescape(quoted) if quote else bare.strip()
            for key, quote, quoted, bare in _FIELD.findall(header)
        }
        function, dimension = fields.get("funcid", ""), fields.get("dim", "")
        listed = _listed_runs(lines)
        if not listed or not function or not dimension.isdecimal():
            notes.add("incomplete index entries are left out", name)
            continue
        function = str(int(function)) if function.isdecimal() else function
        entries += [_IndexEntry(fields, function, int(dimension), *runs) for runs in listed]
    return entries


def _in_comment(text: str, match: re.Match[str]) -> bool:
    return text.startswith("%", text.rfind("\n", 0, match.start()) + 1)


def _listed_runs(lines: list[str]) -> list[tuple[str, tuple[_Item, ...]]]:
    """Each data path below a header, with the items that follow it."""
    data = [line for line in lines if not line.lstrip().startswith("%")]
    if not "".join(data).strip():  # The newline after the comment can be missing too.
        data = re.findall(r"data_f\d+\S*\.dat\s*,.*", "\n".join(lines))
    listed: list[tuple[str, list[_Item]]] = []
    for part in map(str.strip, ",".join(data).split(",")):
        if part.lower().endswith(".dat"):
            listed.append((part, []))
        elif listed and (item := _item(part)):
            listed[-1][1].append(item)
    return [(path, tuple(items)) for path, items in listed]


def _item(part: str) -> _Item | None:
    if finished := _ITEM.match(part):
        with suppress(ValueError, OverflowError):
            return _Item(int(finished[1]), min(int(float(finished[2])), 2**62), finished[3])
    started = re.match(r"(\d+)(:|$)", part)
    return _Item(int(started[1]), None, "") if started else None


def _unescape(text: str) -> str:
    """Undo the escapes that cocopp, which reads a field as a Python literal, would undo."""
    return _ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if len(m[1]) > 1 else m[1], text)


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
