"""An earlier problem as it is read: from its journal, a workspace or an Optuna study."""

import math
from dataclasses import dataclass
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.core.archive import Archive, Reading, key_of, points_of
from optscout.core.space import Space
from optscout.errors import InputError
from optscout.optimizers.local.axes import HUGE
from optscout.session import journal
from optscout.session.question import Limit, Question

_MOST_TRIALS = 1000  # Of one problem, beside its first.


@dataclass(frozen=True, eq=False)
class Solved:
    """One problem.

    Attributes
    ----------
    points, values, outputs : ndarray of shapes (n, d), (n,) and (n, m)
        Its result, and then evaluations that worked, in their order.
    shape : tuple
        The number of residuals, and the name and length of all that is limited.
    noise : float
        The deviation of one evaluation.
    binds : bool
        Whether a limit kept it from lower values.
    cold : bool
        Whether its search had no policy.
    """

    source: str
    space: Space
    context: dict[str, float]
    evaluations: int
    points: Floats
    values: Floats
    outputs: Floats
    shape: tuple[int, tuple[tuple[str, int], ...]] = (0, ())
    noise: float = 0.0
    binds: bool = False
    cold: bool = True


def from_journal(path: Path) -> list[Solved]:
    """It takes no lock, so the run may still be going on."""
    if (found := journal.read(path)) is None:
        return []
    question, archive, stages = found
    return _solved(str(path), question, archive, all(name != "forecast" for _, name in stages))


def from_workspace(location: str) -> list[Solved]:
    """Each problem's best run. A workspace keeps no other points."""
    runs, found = import_module("optscout").load(location, allow_incomplete=True).runs, []
    runs = runs[runs["best_x"].notna() & (runs["trace_values"].str.len() > 0)]
    for problem, rows in runs.groupby(["suite", "function", "dimension", "instance"], dropna=False):
        ends = np.array([trace[-1] for trace in rows["trace_values"]])
        x, value = (
            np.array(rows.iloc[ends.argmin()]["best_x"], dtype=float),
            ends.min(keepdims=True),
        )
        source = "{}: {} {} in {}-D, instance {}".format(location.rpartition("@")[2], *problem)
        none, reach = np.zeros(len(x), dtype=bool), 10 * np.abs(x).max() or 1.0
        space, spent = Space(x - reach, x + reach, none, none), int(rows["evaluations"].sum())
        if abs(value[0]) < HUGE:
            found.append(Solved(source, space, {}, spent, x[None], value, value[None]))
    return found


def from_optuna(study: Any) -> list[Solved]:
    """The parameters that all complete trials share. Its numeric `user_attrs` are the context."""
    name = f"the study {study.study_name!r}"
    if len(study.directions) > 1:
        raise InputError(f"{name} has several objectives, and learn takes one")
    trials = [t for t in study.get_trials(deepcopy=False) if t.state.name == "COMPLETE"]
    if not trials:
        return []
    tables = {}
    for key in trials[-1].params:
        kinds = [trial.distributions.get(key) for trial in trials]
        if all(hasattr(kind, "choices") for kind in kinds):
            tables[key] = {"choices": kinds[-1].choices}  # Optuna lets none of them change.
        elif None not in kinds:
            ends = min(kind.low for kind in kinds), max(kind.high for kind in kinds)
            tables[key] = {"bounds": ends, "log": kinds[-1].log, "integer": type(ends[0]) is int}
    if not tables:
        raise InputError(f"the trials of {name} have no parameter in common")
    space, sign = Space.named(tables), -1 if study.direction.name == "MAXIMIZE" else 1
    limited = [np.array([c[k] for k in sorted(c)]) for c in (t.constraints for t in trials)]
    limits = (Limit("constraints[0]", np.array([-math.inf]), np.zeros(1)),)
    attributes = study.user_attrs.items()
    context = {k: float(v) for k, v in attributes if isinstance(v, Real) and math.isfinite(v)}
    question = Question(space, limits * any(map(len, limited)), context=context)
    archive, size = Archive(question.ranking()), max(map(len, limited))
    for trial, c in zip(trials, limited, strict=True):
        if len(c) == size:
            x = space.array(name, {key: trial.params[key] for key in tables})
            reading = Reading(sign * trial.value, limited=(c,) * bool(size))
            archive.tell(archive.add(key_of(x)), reading)
    return _solved(name, question, archive, True)


def _solved(source: str, question: Question, archive: Archive, cold: bool) -> list[Solved]:
    """Nothing, unless a feasible evaluation worked."""
    ranking = archive.ranking
    if (best := ranking.best) is None or best.violation or not abs(best.value) < HUGE:
        return []
    first, works = best.trials[0], [t for t in archive.told if abs(t.value) < HUGE]
    if len(rest := works[_MOST_TRIALS:]):
        works[_MOST_TRIALS:] = sorted(rest, key=lambda trial: trial.value)[:_MOST_TRIALS]
    trials = [first, *works]
    sizes = map(len, first.reading.limited if first.reading else ())
    noise = ranking.deviations() if question.noisy else None
    return [
        Solved(
            source,
            question.space,
            question.context,
            len(archive.told),
            points_of(trials, len(first.x)),
            np.array([best.value, *(trial.value for trial in works)]),
            np.array([trial.raw for trial in trials]),
            (ranking.sizes[0], tuple(zip(ranking.names, sizes, strict=True))),
            0.0 if noise is None else float(noise[0]),
            any(trial.violation and trial.value < best.value for trial in works),
            cold,
        )
    ]
