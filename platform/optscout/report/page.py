"""The report: one self-contained HTML page, with its figures and tables as files beside it."""

import os
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import chain, islice
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from optscout.report import curves, relative_costs, tuning, winner
from optscout.report.blocks import Block, Folded
from optscout.report.plot import WIDTH, Plot, as_png, house_style
from optscout.report.sections import SECTIONS
from optscout.report.table import Table
from optscout.report.verdict import selector_lines
from optscout.report.view import View
from optscout.report.words import count, listing, plain
from optscout.study.findings import Findings


@dataclass(frozen=True)
class _Image:
    """A saved figure as the page embeds it. `width` is a share of the text's."""

    name: str
    title: str
    caption: str
    png: str
    phone_png: str
    width: float


def write_report(results: Findings, folder: Path) -> Path:
    """Write report.html, figures/*.{pdf,png} and tables/*.{csv,tex} into an empty `folder`.

    Returns
    -------
    Path
        The page. It has no script and loads nothing else.
    """
    view = View(results)
    for kind in ("figures", "tables"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    winners = [_save(table, folder)[0] for table in winner.group_table(view)]
    with house_style():
        sections = [
            (section, blocks)
            for section in SECTIONS
            if (blocks := [_save(block, folder) for block in section.blocks(view)])
        ]
    environment = Environment(
        loader=PackageLoader("optscout.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    answers = {"tuning": list(tuning.lines(view)), "selector": selector_lines(view)}
    html = environment.get_template("report.html").render(
        name=results.name,
        scope=_scope(view),
        winner=list(winner.lines(view)),
        winners=winners,
        answers={topic: lines for topic, lines in answers.items() if lines},
        notes=[*results.notes, *_caveats(view)],
        sections=sections,
    )
    page = folder / "report.html"
    page.write_text(html, encoding="utf-8")
    return page


def glance(results: Findings, page: str | None) -> str:
    """HTML for a notebook: a table of the optimizers, a figure, and a link to the `page`."""
    view, parts = View(results), []
    for table in relative_costs.summary_table(view):
        rows = [[cell.text for cell in row] for row in table.rows]
        shown = pd.DataFrame(rows, columns=list(table.header)).to_html(index=False, max_rows=20)
        parts += [f"<p><b>{escape(table.title)}</b></p>{shown}<p>{escape(table.caption)}</p>"]
    with house_style():
        plots = chain(curves.convergence_plots(view), relative_costs.relative_cost_plots(view))
        for plot in islice(plots, 1):
            source = f"data:image/png;base64,{b64encode(as_png(plot.figure)).decode()}"
            width = round(100 * plot.figure.get_figwidth())
            parts += [f'<img src="{source}" width="{width}" alt="{escape(plot.title)}">']
    if page is None:
        link = "<code>.report()</code> writes the whole report."
    elif "://" in page:
        link = f"The whole report: {escape(page)}"
    else:  # A notebook's server opens relative paths alone.
        link = f'<a href="{quote(os.path.relpath(page))}" target="_blank">The whole report</a>'
    return "".join([*parts, f"<p>{link}</p>"])


def _save(block: Block, folder: Path) -> tuple[Block | _Image, bool]:
    """Write a block's files. Return what the page shows of it, and whether that is folded."""
    if isinstance(block, Folded):
        return _save(block.exhibit, folder)[0], True
    if isinstance(block, Table):
        block.save(folder / "tables")
    if not isinstance(block, Plot):
        return block, False
    block.save(folder / "figures")
    png = b64encode((folder / "figures" / f"{block.name}.png").read_bytes()).decode()
    width = round(block.figure.get_figwidth() / WIDTH, 2)
    phone_png = b64encode(block.for_phone()).decode()
    return _Image(block.name, block.title, block.caption, png, phone_png, width), False


def _scope(view: View) -> list[str]:
    problems, runs = view.problems, view.results.runs
    if not view.algorithms:
        return []
    return [
        count(len(view.algorithms), "optimizer"),
        count(len(problems.groupby(["suite", "function"])), "function"),
        listing(f"{d}-D" for d in sorted(problems["dimension"].unique())),
        *([count(len(runs), "run")] if len(runs) else []),
        view.target_name,
    ]


def _caveats(view: View) -> Iterator[str]:
    results = view.results
    by_budget = defaultdict(list)
    for name, budget in results.budgets.items():
        by_budget[budget].append(name)
    if len(by_budget) > 1:
        budgets = "; ".join(
            f"{plain(budget)} for {listing(by_budget[budget])}"
            for budget in sorted(by_budget, reverse=True)
        )
        yield (
            f"Budgets differ. In evaluations per dimension: {budgets}. Two optimizers are compared "
            "within the smaller of theirs, but ERTs and relative costs are at each one's own."
        )
    imported = [name for name in view.algorithms if name not in results.budgets]
    if imported and len(view.algorithms) > 1:
        whose = listing(imported, most=4) if results.budgets else "all optimizers"
        yield f"Results for {whose} were imported. If one failed, its longest run is its budget."
    if imported and (view.problems["suite"] == "bbob-hard").any():
        yield "Imported runs of bbob stand for bbob-hard, though they were free to leave its box."
    for sweep in results.sweeps:
        if len(options := list(sweep.values.columns)) > 1:
            yield f"Values in brackets after {sweep.name} are those of {listing(options)}."
    if len(results.runs) and results.runs["optimum"].isna().any():
        yield (
            "Some optima are unknown. There, targets are measured from the best value that any "
            "run found on the instance, so some run always succeeds. The order, ratios and ties "
            "above take the best value of each pair alone, but ERTs and curves can change when an "
            "optimizer is added."
        )
    if view.costs is not None and view.costs.left_out:
        names = [
            part.label(function, dimension) + (f" ({part.title})" if len(view.parts) > 1 else "")
            for part in view.parts
            for suite, function, dimension in view.costs.left_out
            if suite == part.suite and part.dimension in (None, dimension)
        ]
        yield (
            f"Relative costs leave out the {count(len(names), 'problem')} that no "
            f"optimizer solved: {listing(names)}."
        )
