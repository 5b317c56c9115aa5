"""The page's sections in order, with the words that join their tables and figures."""

from collections.abc import Iterator

from optscout.performance.runs import is_relative
from optscout.report import (
    curves,
    data_profiles,
    ert_plots,
    ert_tables,
    plan,
    portfolio,
    relative_costs,
    selector_choices,
    selector_plots,
    selector_tables,
    setup,
    sweeps,
    tuning,
    winner,
)
from optscout.report.blocks import Block, Folded, Listing, Section, Terms, first_open
from optscout.report.rival import remark
from optscout.report.view import View
from optscout.report.words import COST_IN_WORDS, PROTOCOLS, charges_features, plain
from optscout.workspace.secrets import redact

# Each makes the figures or tables of one kind. The page folds all but the first of them.
_COMPARISONS = (
    relative_costs.summary_table,
    relative_costs.relative_cost_plots,
    relative_costs.cost_tables,
)
_RUNTIMES = (
    curves.convergence_plots,
    curves.ecdf_plots,
    ert_plots.scaling_plots,
    ert_plots.scatter_plots,
    ert_tables.ert_tables,
    ert_tables.target_tables,
)

_MEASURES = {
    "ert": "The cost is the expected running time (ERT): the evaluations of all runs, divided by "
    "the number that reached the target.",
    "sp1": "The cost is SP1: the mean evaluations of the runs that reached the target, divided by "
    "the success rate.",
    "ecdf-area": "The cost is the geometric-mean runtime over runs and targets, a miss counting as "
    "the budget. Its logarithm is the area above the runtime ECDF.",
    "fixed-budget": "The cost is the geometric-mean distance to the optimal value at the budget "
    "that the study file names, and no less than the target.",
}


def _selection(view: View) -> Iterator[Block]:
    if not view.validations:
        return
    yield (
        "The selector looks at a sample of a function's values, sums it up in numbers called "
        "features, and picks an optimizer. It is scored on samples that it was not trained on."
    )
    terms = {
        view.cost_name: f"A cost, {COST_IN_WORDS[view.results.measure]}, divided by the lowest "
        "of any optimizer on that problem. 1 is the best.",
        "Single best solver": "The one optimizer that does best on all these functions together.",
        "Oracle": "A perfect choice among the selector's optimizers, made with hindsight.",
        "Gap closed": "0% at the single best solver and 100% at the oracle, in mean log cost. "
        "Below 0%, selecting does harm.",
        "Nested tuning": "The selector's settings were chosen without a look at the test samples.",
        "Paper's protocol": "The test samples chose the settings, as in Bischl et al. (2012).",
        "Charged": "The evaluations spent on features are added to the cost.",
    }
    if not any(map(charges_features, view.validations)):
        del terms["Charged"]
    protocols = {each.validation.settings.protocol for each in view.validations}
    for protocol in PROTOCOLS.keys() - protocols:
        del terms[PROTOCOLS[protocol].capitalize()]
    yield Terms(terms)
    headline, *others = selector_tables.validation_tables(view)
    yield headline
    yield from selector_choices.tables(view, view.validations[0], 1)
    yield from selector_plots.gap_plot(view)
    yield from selector_tables.overview_table(view)
    for place, table in enumerate(others, start=2):
        choices = selector_choices.tables(view, view.validations[place - 1], place)
        yield from map(Folded, [table, *choices])
    yield from selector_tables.rival_table(view)
    yield from remark(view)


def _comparison(view: View) -> Iterator[Block]:
    if view.costs is None or len(view.algorithms) < 2:
        return
    yield _MEASURES[view.results.measure]
    for exhibits in (winner.head_to_head, winner.tie_diagram):
        yield from first_open(exhibits(view))
    yield f"{view.costs.method} That gives the {view.cost_name}."
    for exhibits in _COMPARISONS:
        yield from first_open(exhibits(view))


def _feature_space(view: View) -> Iterator[Block]:
    yield from first_open(selector_plots.feature_maps(view))
    yield from first_open(selector_plots.neighbour_plots(view))


def _runtimes(view: View) -> Iterator[Block]:
    if not view.algorithms:
        return
    target, relative = plain(view.results.target), is_relative(view.results.runs)
    success = f"it is within {target} of the optimal value"
    if relative.any():
        fall = f"no more than {target} of the way from the start's value to the best known is left"
        success = fall if relative.all() else f"{success} or, where targets are relative, {fall}"
    yield (
        f"Time is counted in evaluations. A run succeeds once {success}. The expected running time "
        "(ERT) is what one success costs if failed runs are restarted."
    )
    if view.results.runs.empty:
        yield "Curves need the records of single runs, and this study has none."
    for exhibits in _RUNTIMES:
        yield from first_open(exhibits(view))


def _study(view: View) -> Iterator[Block]:
    yield (
        "The method follows Bischl, Mersmann, Trautmann and Preuß, “Algorithm selection based on "
        "exploratory landscape analysis and cost-sensitive learning”, GECCO 2012."
    )
    yield from setup.tables(view)
    versions = " · ".join(map("\N{NO-BREAK SPACE}".join, view.results.versions.items()))
    yield Listing("study-file", "The study file", versions, redact(view.results.study_text))


SECTIONS = (
    Section("Tuning", "What tuning gained", tuning.blocks),
    Section("Optimizers", "Which optimizer wins where", _comparison),
    Section("Sweeps", "What the options do", sweeps.blocks),
    Section("Data profiles", "Progress by setting and budget", data_profiles.blocks),
    Section("Selector", "The selector against its baselines", plan.blocks),
    Section("One pick", "One pick from a sample", _selection),
    Section("Portfolio", "The portfolio", portfolio.blocks),
    Section("Feature space", "Feature space", _feature_space),
    Section("Runtimes", "Runtimes", _runtimes),
    Section("Study", "The study", _study),
)
