"""What `optscout.run` and `optscout.load` return."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from optscout.errors import OptscoutError
from optscout.selection.selector import Code, Selector
from optscout.selection.storage import from_bytes
from optscout.study import champions
from optscout.study.analysis import Analysis
from optscout.study.experiments import experiments
from optscout.study.experiments.selector.design import optimizers
from optscout.study.experiments.selector.units import SELECTOR
from optscout.study.findings import Findings
from optscout.study.history import Invocation
from optscout.study.imports import stored_imports
from optscout.study.sources import as_shown, ert_of
from optscout.study.status import later_keys
from optscout.study.units import Unit
from optscout.workspace.workspace import Workspace


class Results:
    """A study's results, read from its workspace when they are first asked for.

    `runs` and `features` hold whatever is stored. The other members raise `OptscoutError` if the
    study is incomplete.
    """

    def __init__(
        self,
        workspace: Workspace,
        invocation: Invocation,
        judge: Callable[[Findings], list[str]],
        publish: Callable[[Findings, Callable[[], str | None]], str],
        show: Callable[[Findings], str],
        *,
        allow_incomplete: bool = False,
        code: Code | None = None,
    ) -> None:
        self._code = code or {}
        self._workspace, self._invocation, self._plan = workspace, invocation, invocation.plan()
        self._judge, self._publish, self._show = judge, publish, show
        self._allow_incomplete = allow_incomplete

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each of the study's runs, with the workspace's columns; imported ones last."""
        own = self._rows("runs", self._plan.runs())
        own = own[own["optimizer"] != SELECTOR].reset_index(drop=True)  # `picks` has those.
        sources = stored_imports(self._workspace, self._plan)
        imported = [each for each in sources if "ert" not in each]
        return pd.concat([own, *imported], ignore_index=True)[own.columns] if imported else own

    @cached_property
    def features(self) -> pd.DataFrame:
        """A row for each sample: the workspace's columns, then one for each normalised feature."""
        samples = self._rows("features", self._plan.features())
        return samples.join(pd.DataFrame(samples["normalized"].tolist(), dtype=float))

    def ert(self, targets: float | Iterable[float] | None = None) -> pd.DataFrame:
        """Expected running times at `targets`, by default the study's, as `optscout ert` gives."""
        wanted = None if targets is None else pd.Series(targets, dtype=float).tolist()
        source = self._workspace, self._plan
        return as_shown(ert_of([source], wanted, allow_incomplete=self._allow_incomplete))

    @property
    def costs(self) -> pd.DataFrame:
        """Problems by optimizers: each one's cost, as a multiple of the best one's.

        A failure has an imputed cost, and a problem that no optimizer solved has no row.
        """
        costs = self._findings.costs
        if costs is None:
            return pd.DataFrame(columns=self._findings.ert["algorithm"].unique(), dtype=float)
        return costs.relative.copy()

    @property
    def picks(self) -> pd.DataFrame:
        """For each validation and held-out observation, the pick and each selector's cost."""
        names = ["feature_set", "holdout", "protocol"]
        tables, plan = {}, self._findings.plan
        for test in plan.tests if plan else ():
            charged = test.observations.rename(columns={"plan": "model-charged"})
            tables["plan", test.name, "nested"] = charged
        for each in self._findings.validations:
            how, observations = each.validation.settings, each.validation.observations
            tables[each.feature_set, how.holdout, how.protocol] = observations
        if not tables:
            return pd.DataFrame(columns=[*names, "function", "instance", "pick"])
        return pd.concat(tables, names=names).reset_index(names).reset_index(drop=True)

    @cached_property
    def verdict(self) -> list[str]:
        """The lines that `optscout run` prints."""
        return self._judge(self._findings)

    @cached_property
    def selector(self) -> Selector | None:
        """The selector that was trained on all of the study's data, if it trains one.

        From `optscout.run` it has your own optimizers and features. After `load`, see its `using`.
        """
        self._findings  # noqa: B018  An incomplete study is refused.
        saved = {each.key for each in champions.candidates(self._workspace, self._invocation.name)}
        keys = [key for key in later_keys(self._workspace, self._plan) or () if key in saved]
        models = self._workspace.read("fits", keys)["model"].to_pylist()
        if not models:
            return None
        saved_one, named = from_bytes(models[-1]), optimizers(self._plan.study)
        # Earlier releases saved the optimizers' labels alone.
        members = {label: named.get(label, each) for label, each in saved_one.members.items()}
        return replace(saved_one, members=members, code=self._code)

    @property
    def tuned(self) -> dict[str, dict[str, Any]]:
        """Each tuned optimizer's best options by its label, and a portfolio's others by theirs."""
        return {k: dict(v) for each in self._findings.tuning for k, v in each.options.items()}

    @cached_property
    def races(self) -> pd.DataFrame:
        """A row for each run that tuning made on its training problems, as in `runs`."""
        keys = (k for each in experiments(self._plan) for k in each.first_runs(self._workspace)[0])
        rows: pd.DataFrame = self._workspace.read("runs", keys).to_pandas()
        return rows

    def report(self) -> Path | str:
        """Write the report, and return its page's path, or its URI in an object store.

        If the workspace has newer results by now, it goes to `earlier-reports/`.
        """
        page = self._publish(self._findings, self._analysis.keep_selector)
        return Path(page) if self._workspace.store.folder else page

    def __repr__(self) -> str:
        return "\n".join(self._shown())

    def _repr_html_(self) -> str:
        # MathJax would read the dollar signs in a name.
        lines = "".join(f"<p>{escape(line)}</p>" for line in self._shown())
        with suppress(OptscoutError):  # The lines say why.
            lines += self._show(self._findings)
        return f'<div class="tex2jax_ignore mathjax_ignore">{lines}</div>'

    def _shown(self) -> list[str]:
        title = f"Results of {self._invocation.name} in {self._workspace.store.location}"
        try:
            return [title, *self.verdict]
        except OptscoutError as error:
            return [title, str(error)]

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self._workspace, self._invocation, allow_incomplete=self._allow_incomplete)

    @cached_property
    def _findings(self) -> Findings:
        return self._analysis.findings()

    def _rows(self, kind: str, units: Iterable[Unit]) -> pd.DataFrame:
        keys = [*(unit.key for unit in units), *(later_keys(self._workspace, self._plan) or ())]
        rows: pd.DataFrame = self._workspace.read(kind, keys).to_pandas(maps_as_pydicts="strict")
        return rows
