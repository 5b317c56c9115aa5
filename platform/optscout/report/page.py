"""The report: one self-contained HTML page, with its figures and tables as files beside it."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from optscout.report import optimizer_plots, optimizer_tables, selector_plots, selector_tables
from optscout.report.plot import WIDTH, Plot, house_style
from optscout.report.table import Table
from optscout.report.verdict import verdict
from optscout.report.view import View
from optscout.report.words import count, listing, plain
from optscout.study.results import Results

# Each makes as many tables or figures as the study has data for, which may be none.
_MAKERS: dict[str, Callable[[View], Iterable[Table | Plot]]] = {
    "validations": selector_tables.validation_tables,
    "overview": selector_tables.overview_table,
    "gap": selector_plots.gap_plot,
    "rival": selector_tables.rival_table,
    "neighbours": selector_plots.neighbour_plots,
    "maps": selector_plots.feature_maps,
    "summary": optimizer_tables.summary_table,
    "relative": optimizer_plots.relative_cost_plots,
    "tests": optimizer_tables.rank_test_table,
    "portfolio": optimizer_tables.portfolio_table,
    "contributions": optimizer_tables.contribution_table,
    "ecdfs": optimizer_plots.ecdf_plots,
    "erts": optimizer_tables.ert_tables,
    "scaling": optimizer_plots.scaling_plots,
}
_OUR_FILES = {
    "figures": ("ecdf-*", "features-*", "relative-*", "scaling-*", "selector-*"),
    "tables": ("ert-*", "selector-*", "optimizers", "rank-tests", "portfolio", "contributions"),
}
_SUFFIXES = {"figures": ("pdf", "png"), "tables": ("csv", "tex")}


@dataclass(frozen=True)
class _Image:
    """A saved figure as the page embeds it. `width` is a percentage of the text's."""

    name: str
    title: str
    caption: str
    png: str
    width: int


def write_report(results: Results, folder: Path) -> Path:
    """Write report.html, figures/*.{pdf,png} and tables/*.{csv,tex} into `folder`.

    The figures and tables of an earlier report there are removed. Other files are left alone.

    Returns
    -------
    Path
        The page. It has no script and loads nothing else.
    """
    view = View(results)
    _clear(folder)
    with house_style():
        blocks = {
            key: [_save(item, folder) for item in make(view)] for key, make in _MAKERS.items()
        }
    environment = Environment(
        loader=PackageLoader("optscout.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template("report.html").render(
        view=view,
        results=results,
        scope=_scope(view),
        verdict=verdict(results),
        notes=[*results.notes, *_caveats(view)],
        **blocks,
    )
    page = folder / "report.html"
    page.write_text(html, encoding="utf-8")
    return page


def _clear(folder: Path) -> None:
    """Make the folders, without last time's files: a changed study may not replace them all."""
    for kind, stems in _OUR_FILES.items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for pattern in (f"{stem}.{suffix}" for stem in stems for suffix in _SUFFIXES[kind]):
            for stale in (folder / kind).glob(pattern):
                stale.unlink()


def _save(item: Table | Plot, folder: Path) -> Table | _Image:
    if isinstance(item, Table):
        item.save(folder / "tables")
        return item
    item.save(folder / "figures")
    png = b64encode((folder / "figures" / f"{item.name}.png").read_bytes()).decode()
    width = round(100 * item.figure.get_figwidth() / WIDTH)
    return _Image(item.name, item.title, item.caption, png, width)


def _scope(view: View) -> list[str]:
    problems, runs = view.problems, view.results.runs
    return [
        count(len(view.algorithms), "optimizer"),
        count(len(problems.groupby(["suite", "function"])), "function"),
        listing(f"{d}-D" for d in sorted(problems["dimension"].unique())),
        *([count(len(runs), "run")] if len(runs) else []),
        f"target {plain(view.results.target)}",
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
            f"Budgets differ. In evaluations per dimension: {budgets}. A failure on a small "
            "budget does not show that the optimizer would fail on a larger one."
        )
    imported = [name for name in view.algorithms if name not in results.budgets]
    if imported and len(view.algorithms) > 1:
        whose = listing(imported, most=4) if results.budgets else "all optimizers"
        yield f"Results for {whose} were imported, and their budgets may differ."
    if len(results.runs) and results.runs["optimum"].isna().any():
        yield (
            "Some optima are unknown. There, targets are measured from the best value that any "
            "run found on the instance, so some run always succeeds and adding an optimizer can "
            "change the others' figures."
        )
    if view.costs is not None and view.costs.left_out:
        names = [
            part.label(function, dimension) + (f" ({part.title})" if len(view.parts) > 1 else "")
            for part in view.parts
            for suite, function, dimension in view.costs.left_out
            if suite == part.suite and part.dimension in (None, dimension)
        ]
        yield f"Solved by no optimizer, and so without a {view.cost_name}: {listing(names, 24)}."
