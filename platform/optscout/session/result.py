"""What a session has found, as SciPy's `OptimizeResult`."""

import math
from collections import Counter
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from optscout.arrays import Floats
from optscout.auto.loop import Loop, Stage, Stop
from optscout.core.archive import Archive, Trial, points_of
from optscout.core.ranking import Ranking
from optscout.core.space import Space
from optscout.session.explain import summary
from optscout.session.explain.explanation import Explanation


class _Pair(NamedTuple):
    points: Any
    values: Floats


class History(_Pair):
    """Points (n, d), or a list of dicts, and their values (n,), with NaN for a failure.

    It can be passed as `data`, and then also brings each trial's residuals and outputs.
    """

    trials: list[Trial]
    ranking: Ranking
    explanation: Explanation


class Result(OptimizeResult):  # type: ignore[misc]
    """It explains itself from its `history`, when one of these fields is first read.

    Attributes
    ----------
    jac, covariance : ndarray of shapes (m, d) and (d, d)
        With residuals: their derivatives at `x`, and the covariance as `curve_fit` gives it.
    errors : ndarray of shape (d,), or dict
        The parameters' standard errors.
    minima : list of (x, fun)
    sensitivity : Sensitivity
    notes : dict
        By field, why it holds NaN or infinity, or what else to know of it.
    """

    def __missing__(self, name: str) -> Any:
        if name not in self._explained():
            raise KeyError(name)
        explanation = self["history"].explanation
        if name == "errors":
            return explanation.shown(np.sqrt(explanation.covariance.diagonal()))
        if name == "notes":
            fields = [each for each in self._explained()[:-1] if self[each] is not None]
            return {k: "; ".join(explanation.notes[k]) for k in fields if k in explanation.notes}
        return getattr(explanation, name)

    def __dir__(self) -> list[str]:
        return [*self, *self._explained()]

    def __repr__(self) -> str:
        if not self._explained():
            return str(super().__repr__())
        return summary.as_text(self, self["history"].explanation)

    def _repr_html_(self) -> str | None:
        return summary.as_html(self, self["history"].explanation) if self._explained() else None

    def _explained(self) -> list[str]:
        if not hasattr(self.get("history"), "explanation"):
            return []
        of_a_fit = ["jac", "covariance", "errors"] * ("residuals" in self)
        return [*of_a_fit, "sensitivity", "minima", "notes"]


def ending(stop: Stop | None, outcome: str) -> str:
    """`stop` in words. `outcome` is the method's own reason."""
    return {
        None: "the search has not ended",
        Stop.BUDGET: "the budget is spent",
        Stop.CALLBACK: "the callback ended the search",
        Stop.METHOD: f"stopped within the budget: {outcome}",
        Stop.TARGET: "the target is reached",
        Stop.TIME_LIMIT: "the time limit is reached",
        Stop.TOL: "a local search has converged",
        Stop.EXHAUSTED: "every point within the bounds is evaluated",
    }[stop]


def so_far(archive: Archive, space: Space) -> OptimizeResult:
    best = archive.ranking.best
    x = np.full(len(space.lower), math.nan) if best is None else best.trials[0].x
    return OptimizeResult(x=space.shown(x), fun=best.value if best else math.nan, nfev=archive.paid)


def in_full(
    loop: Loop, method: str, stop: Stop | None, earlier: Stage, as_asked: bool
) -> OptimizeResult:
    """`earlier` stands for the evaluations that the search began with.

    With `as_asked`, it is as if the values had come in the order in which the search asked.
    """
    archive, space, ranking = loop.archive, loop.brief.space, loop.archive.ranking
    result, best, words = Result(so_far(archive, space)), ranking.best, ending(stop, loop.outcome)
    paid = archive.told[archive.given :]
    paid = sorted(paid, key=lambda trial: trial.id) if as_asked else paid
    stages, numbers = _stages(loop, paid, earlier, words)
    if best is None and paid:
        words = "every evaluation gave NaN or infinity, or is ruled out"
    elif best is not None and best.violation:
        words = "no point met the constraints, and x is the one that came closest"
    if ranking.limits:
        result.maxcv = math.nan
        result.history_feasible = np.array([t.works and not t.violation for t in paid], dtype=bool)
    if ranking.noisy:
        result.fun_error = math.nan if best is None else ranking.error(best)
    if best is not None and (reading := best.trials[0].reading) is not None:
        if best.trials[0].y is not None:
            y = np.mean([trial.y for trial in best.trials], axis=0)  # type: ignore[arg-type]
            residuals, g, h = np.split(y, np.cumsum([max(ranking.sizes[0], 1), ranking.sizes[1]]))
            if ranking.limits:
                result.maxcv = float(np.append(g, np.abs(h)).max(initial=0.0))
            if ranking.sizes[0]:
                result.residuals = residuals
        if reading.outputs:
            result.outputs = {name: _mean(best.trials, name) for name in reading.outputs}
    points = points_of(paid, len(space.lower))
    history = History(
        [space.shown(x) for x in points] if space.names else points,
        np.array([trial.value for trial in paid], dtype=float),
    )
    history.trials, history.ranking = paid, Ranking(ranking.limits, ranking.noisy, ranking.names)
    history.ranking.sizes = ranking.sizes
    told, chosen = archive.told[: archive.given] + paid, best.trials[0] if best else None
    history.explanation = Explanation(told, chosen, space, history.ranking)
    result.update(
        success=best is not None and not best.violation,
        message=f"{words[0].upper()}{words[1:]}.",
        stop=stop,
        method=method,
        stages=[asdict(stage) for stage in stages],
        history=history,
        history_stages=numbers,
    )
    return result


def _mean(trials: list[Trial], name: str) -> Any:
    """An output's mean over repeats, or its first value where it has none."""
    values: list[Any] = [trial.reading.outputs.get(name) for trial in trials if trial.reading]
    numeric = all(type(each) in (int, float, np.ndarray) for each in values)
    if len(values) == 1 or not numeric or len({np.shape(each) for each in values}) > 1:
        return values[0].copy() if isinstance(values[0], np.ndarray) else values[0]
    mean = values[0] + np.mean(np.subtract(values, values[0]), axis=0)
    return mean if mean.ndim else float(mean)


def _stages(loop: Loop, paid: list[Trial], earlier: Stage, words: str) -> tuple[list[Stage], Any]:
    """The stages that were paid for, and each trial's place among them."""
    record, first = loop.archive.ranking.record, loop.archive.given + earlier.evaluations
    extra = Stage("extra", "they were spare points, or told unasked", 0, record, "evaluated")
    every = [earlier, *loop.stages, extra]
    places = [0 if t.id < first else t.stage + 1 or len(every) - 1 for t in paid]
    counts = Counter(places)
    used = sorted(counts)
    stages = [replace(every[i], evaluations=counts[i]) for i in used]
    for stage in stages:
        if not stage.outcome:  # It was cut off.
            stage.best, stage.outcome = record, loop.outcome or words
    if ran := [stage for stage in stages if stage.optimizer != extra.optimizer]:
        ran[-1].best = record
    return stages, np.searchsorted(used, places).astype(int)
