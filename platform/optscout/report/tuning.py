"""Tuning: the verdict, the setting to paste, the race's progress, and which parameters mattered."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from optscout.report.blocks import Block, Folded, Listing
from optscout.report.grid import Grid, Panel, Scale, Style
from optscout.report.plot import GREY, INK, Plot
from optscout.report.table import Cell, Table
from optscout.report.view import View
from optscout.report.words import ABSENT, count, interval, listing, number
from optscout.study.experiments.tuning.findings import Member, Tuned
from optscout.study.fields import as_typed

_SETTING: Style = {"color": GREY, "marker": ".", "markersize": 3, "linestyle": ""}
_LEADER: Style = {"color": INK}
_FEW = 6  # Groups. With fewer, only a very even gain can be shown.
_RUNTIME = (
    "its evaluations to the target. A miss counts as twice the budget, and once more for each "
    "decade that was left"
)
_COSTS = {
    "ecdf-area": "its geometric-mean runtime over the targets, a miss counting as the budget",
    "fixed-budget": "its distance to the optimal value at the budget, and no less than the target",
}


def lines(view: View) -> Iterator[str]:
    for tuned in view.results.tuning:
        best, name, kind = tuned.members[0], tuned.entry.shown, tuned.kind
        if best.label == name:
            yield f"No: the race found no setting of {name} that is better than its default."
            yield from _complements(tuned)
            continue
        where = "fresh seeds of the same problems" if kind == "seeds" else f"held-out {kind}"
        outcome = {
            "Yes": "beats its default",
            "Not shown": "is ahead of its default, but that could be chance",
            "No": "does not beat its default",
        }[best.answer]
        if best.crashed:
            outcome = f"crashed in {count(best.crashed, 'run')}"
        yield f"{best.answer}: on {where}, the tuned setting of {name} {outcome}."
        groups = f"{tuned.groups:,} {kind}" if tuned.groups > 1 else f"just one of the {kind}"
        sure = f"95% interval {_interval(best)}, " if tuned.groups > 1 else ""
        yield (
            f"A run costs {number(best.ratio.value, 3)} times as much ({sure}{groups}). It reaches "
            f"the target in {best.solved:,} of {count(tuned.runs, 'run')}, and the default in "
            f"{tuned.default.solved:,}."
        )
        if best.answer == "Not shown" and tuned.groups < _FEW:
            yield f"So few {kind} can show little. Add some to the study."
        yield f"The setting is {_table(best.options).as_string()}."
        yield from _complements(tuned)


def _complements(tuned: Tuned) -> Iterator[str]:
    for each in tuned.members[1:]:
        setting = "the default" if each.label == tuned.entry.shown else each.label
        yield f"The portfolio also has {setting}: {_table(each.options).as_string()}."


def blocks(view: View) -> Iterator[Block]:
    for place, tuned in enumerate(view.results.tuning, start=1):
        name, record = f"tuning-{place}", tuned.record
        held = f"It never saw the {tuned.kind} {listing(tuned.held_out, 12)}, on which"
        if tuned.kind == "seeds":
            held = "It saw every problem, but none of the seeds on which"
        yield (
            f"The race tried {count(len(record.settings), 'setting')} of {tuned.entry.shown} in "
            f"{count(len(record.keys), 'run')}. {held} every cost outside this section's "
            "progress and parameters is measured."
        )
        yield _held_out(view, tuned, f"{name}-held-out")
        yield Listing(
            f"{name}-setting", "The result", "To paste into a study file.", as_toml(tuned)
        )
        if record.leaders:
            yield _progress(tuned, f"{name}-progress")
            yield _effects(tuned, f"{name}-parameters")
        yield Folded(_settings(tuned, f"{name}-settings"))


def as_toml(tuned: Tuned) -> str:
    """An `[[optimizers]]` table for each member of the portfolio."""
    kept = tuned.entry.model_dump(include={"name", "command", "files"}, exclude_defaults=True)
    entries = [kept | {"label": m.label, "options": _table(m.options)} for m in tuned.members]
    return tomlkit.dumps({"optimizers": entries})


def _table(options: dict[str, Any]) -> Any:
    """TOML cannot say None, which only a mapping can have given."""
    table = tomlkit.inline_table()
    table.update({name: value for name, value in options.items() if value is not None})
    return table


def _interval(member: Member) -> str:
    return "" if math.isnan(member.ratio.low) else interval(member.ratio.low, member.ratio.high)


def _held_out(view: View, tuned: Tuned, name: str) -> Table:
    members = [each for each in tuned.members if each.label != tuned.default.label]
    rows = [[Cell(tuned.default.label, "default"), Cell("1"), Cell(f"{tuned.default.solved:,}")]]
    rows += [
        [Cell(m.label), Cell(number(m.ratio.value, 3), _interval(m)), Cell(f"{m.solved:,}")]
        for m in members
    ]
    records = [(m.label, *m.ratio, m.solved, m.crashed) for m in (tuned.default, *members)]
    later = " Later settings complement the first, and need not be good alone."
    return Table(
        name,
        f"Tuned {tuned.entry.shown} against its default",
        f"The geometric mean over {count(tuned.runs, 'pair')} of held-out runs with the same seed, "
        f"and Student's 95% interval over {tuned.kind}. A run's cost is "
        f"{_COSTS.get(view.results.measure, _RUNTIME)}.{later * (len(tuned.members) > 1)}",
        ["Setting", "Cost over the default's", "Runs solved"],
        rows,
        pd.DataFrame(records, columns=["setting", "ratio", "low", "high", "solved", "crashed"]),
    )


def _progress(tuned: Tuned, name: str) -> Plot:
    settings, total = pd.DataFrame(tuned.record.settings), len(tuned.record.keys)
    runs, leaders = np.array([(0, 0), *tuned.record.leaders]).T
    costs, panel = settings["cost"].to_numpy(), Panel("")
    worked = (settings["crash"] == "").to_numpy()
    panel.plot(settings["before"].to_numpy()[worked], costs[worked], _SETTING)
    panel.plot(np.append(runs.repeat(2)[1:], total), costs[leaders].repeat(2), _LEADER)
    step = min(n for k in range(7) for s in (1, 2, 5) if 5 * (n := s * 10**k) >= total)
    ticks = {float(tick): f"{tick:,}" for tick in range(0, total + 1, step)}
    x = Scale("Runs", -0.02 * total, 1.02 * total, ticks)
    y = Scale.logarithmic("Cost over the default's", costs.min(), costs.max(), least=2)
    return Grid([panel], x, y, [("a setting, as it entered", _SETTING), ("leader", _LEADER)]).plot(
        name,
        f"The race of {tuned.entry.shown}",
        "Each setting's cost on the training problems, as the race's last model has it. That "
        "flatters the leader, so quote the held-out figure. If the line still falls at the right, "
        "raise tuning.runs.",
    )


def _effects(tuned: Tuned, name: str) -> Table:
    best, effects = tuned.members[0].options, tuned.record.effects
    rows = [
        [
            Cell(each["parameter"]),
            *(
                Cell(ABSENT if value is None else as_typed(value))
                for value in (each["default"], best.get(each["parameter"]))
            ),
            *(
                Cell(ABSENT if factor is None else f"×{factor:.2f}")
                for factor in (each["anywhere"], each["reset"])
            ),
        ]
        for each in effects
    ]
    return Table(
        name,
        f"Which parameters of {tuned.entry.shown} mattered",
        "By the race's model: the typical factor by which the cost changes when one parameter is "
        "drawn anew, and that by which the tuned setting's does when one is put back to its "
        "default. Factors near 1 may be noise.",
        ["Parameter", "Default", "Tuned", "Drawn anew", "Put back"],
        rows,
        pd.DataFrame(effects),
    )


def _settings(tuned: Tuned, name: str) -> Table:
    settings = pd.DataFrame(tuned.record.settings).rename_axis("setting").reset_index()
    best = settings[settings["crash"] == ""].sort_values("cost", kind="stable").head(10)
    rows = [
        [
            Cell(f"#{each['setting']}"),
            Cell(", ".join(f"{key} = {as_typed(v)}" for key, v in each["values"].items())),
            Cell(f"{each['runs']:,}"),
            Cell(number(each["cost"], 3)),
        ]
        for each in best.to_dict("records")
    ]
    return Table(
        name,
        f"The best settings of {tuned.entry.shown} in the race",
        "By the last model, on the training problems. #0 is the default. The CSV file has all.",
        ["Setting", "Values", "Runs", "Cost"],
        rows,
        settings.assign(values=settings["values"].map(json.dumps)),
        labels=2,
    )
