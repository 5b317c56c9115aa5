"""Runs from COCO's logs (Hansen et al., 2021), from the 2009 format to `bbob-new2`."""

import posixpath
from collections import defaultdict

import numpy as np

from optscout.formats.bundle import Bundle
from optscout.formats.cells import to_number
from optscout.formats.info_files import Entry, Item, read_entries
from optscout.formats.ioh import from_old_log
from optscout.formats.logs import Block, Notes, Series, read_blocks

_BEST_COLUMN = 2
# A data file has a row at least once a decade, so it ends within this factor of the index's value.
_LOGGING_STEP = 10.5


def read_coco(bundle: Bundle, notes: Notes) -> list[Series]:
    """Read every run that the `.info` files list. Values are f − f_opt."""
    # A restarted experiment appends to its data file, and lists it in a second entry.
    by_data_file: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for name in bundle.names(".info"):
        for entry in read_entries(bundle.text(name), f"{bundle.path / name}", notes):
            if data_file := bundle.beside(name, entry.data_path):
                by_data_file[posixpath.dirname(name), data_file].append(entry)
            else:
                notes.add("runs whose data file is missing are left out", entry.data_path)

    series = []
    for (folder, data_file), entries in by_data_file.items():
        text = bundle.text(data_file)
        is_ioh = text.startswith('"function evaluation"')
        if is_ioh:
            blocks = read_blocks(text, data_file, notes, value_column=_BEST_COLUMN)
        else:
            blocks = _blocks(bundle, data_file, text, entries[0], notes)
        if sum(len(entry.items) for entry in entries) > len(blocks):
            entries = _without_copies(entries, data_file, notes)
        items = [(place, item) for place, entry in enumerate(entries) for item in entry.items]
        matched = _match(items, blocks, not is_ioh, data_file, notes)
        for place, entry in enumerate(entries):
            runs = [
                (item.instance, item.evaluations or 0, b) for p, item, b in matched if p == place
            ]
            one = Series(
                entry.fields.get("algid", "").strip(),
                folder,
                _suite(entry),
                str(entry.function),
                entry.dimension,
                0.0,
                runs,
            )
            series.append(from_old_log(one, entry.fields, data_file) if is_ioh else one)
    return series


def _suite(entry: Entry) -> str:
    # Old logs name no suite, and some name bbob for the noisy functions too.
    suite = entry.fields.get("suite") or "bbob"
    return "bbob-noisy" if suite == "bbob" and 101 <= entry.function <= 130 else suite


def _blocks(bundle: Bundle, name: str, text: str, entry: Entry, notes: Notes) -> list[Block]:
    # Column two counts constraint evaluations in the new format, and is a value in the old.
    # As in cocopp, a run's cost is the sum of both kinds of evaluation.
    counts = 2 if "g evaluations" in text.partition("\n")[0] else 1
    blocks = read_blocks(text, name, notes, value_column=_BEST_COLUMN, count_columns=counts)
    if "constrained" not in _suite(entry):
        return blocks
    # The index counts no constraint evaluations, so a run's length comes from the `.tdat` file.
    timed = bundle.beside(name, posixpath.basename(name)[:-3] + "tdat")
    ends = read_blocks(
        bundle.text(timed) if timed else "", name, notes, value_column=2, count_columns=counts
    )
    if len(ends) != len(blocks):
        notes.add("constrained runs without their .tdat file may count too few evaluations", name)
        return blocks
    return [
        Block(np.append(run.evaluations, end.evaluations[-1]), np.append(run.values, np.inf))
        for run, end in zip(blocks, ends, strict=True)
    ]


def _without_copies(entries: list[Entry], name: str, notes: Notes) -> list[Entry]:
    distinct = [entry for place, entry in enumerate(entries) if entry not in entries[:place]]
    if len(distinct) < len(entries):
        notes.add("copies of other runs are read once", name)
    return distinct


def _match(
    items: list[tuple[int, Item]], blocks: list[Block], by_value: bool, name: str, notes: Notes
) -> list[tuple[int, Item, Block]]:
    """Pair the index's runs with the data file's, which only their order connects.

    Where one file has more runs than the other, those that fit nothing are passed over.
    """
    items = [(place, item) for place, item in items if item.evaluations != 0]
    matched = []
    i = j = 0
    while i < len(items) and j < len(blocks):
        place, item = items[i]
        surplus = (len(blocks) - j) - (len(items) - i)
        # With equal counts the order is trusted, but the last block may have been cut short.
        trusted = not by_value or (surplus == 0 and j < len(blocks) - 1)
        if item.evaluations is None:
            i, j = i + 1, j + (surplus >= 0)
        elif trusted or _fits(item, blocks[j], exactly=surplus != 0):
            matched.append((place, item, blocks[j]))
            i, j = i + 1, j + 1
        else:
            i, j = i + (surplus <= 0), j + (surplus >= 0)
    if len(matched) < max(len(items), len(blocks)):
        notes.add("interrupted runs, on which index and data file disagree, are left out", name)
    return matched


def _fits(item: Item, block: Block, exactly: bool) -> bool:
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
