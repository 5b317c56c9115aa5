"""A selector: a plan of turns that runs on a new problem, or schedules a new instance."""

import hashlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.selection.picking import Chosen, Model
from optscout.selection.probes import Step

if TYPE_CHECKING:
    import pandas as pd

    from optscout.optimizers.base import BuiltIn
    from optscout.problems.objective import Objective

Table: TypeAlias = "pd.DataFrame | Mapping[str, Any]"
Code: TypeAlias = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Turn:
    """One algorithm's time to run.

    Attributes
    ----------
    length : float
        In evaluations per dimension, or in a scenario's unit.
    algorithm : str, optional
        Without one, the turn goes by the latest ranking: to that of this `rank`, from 0, or to the
        next that has not given up.
    steps : tuple of Step
        The features that are measured first.
    ranker : int, optional
        The one that then ranks the algorithms anew.
    """

    length: float = math.inf
    algorithm: str | None = None
    rank: int = 0
    steps: tuple[Step, ...] = ()
    ranker: int | None = None


@dataclass(frozen=True, eq=False)
class Ranker:
    """A fitted model, with the names of its inputs and outputs.

    Attributes
    ----------
    known : ndarray of shape (n, p), optional
        The features that it was trained on.
    doubt : float
        A forest's pick yields to the `safe` column unless its lead is this share of the trees'
        disagreement about it.
    endings : tuple, optional
        For each of its columns, the turns that then take the place of the rest of the plan.
    """

    model: Model
    algorithms: tuple[str, ...]
    feature_names: tuple[str, ...]
    known: Floats | None = None
    doubt: float = 0.0
    safe: int = 0
    endings: tuple[tuple[Turn, ...], ...] = ()

    def order(self, features: Mapping[str, float], ended: set[str]) -> list[int]:
        """Its columns, from the most promising. A doubtful pick is one that has not `ended`."""
        row = np.array([[features.get(name, math.nan) for name in self.feature_names]], float)
        (losses,) = self.model.predict_costs(row)
        order: list[int] = losses.argsort(kind="stable").tolist()
        if self.doubt and self.algorithms[self.safe] not in ended:
            (spread,) = self.model.predict(row, self.safe)[1]  # type: ignore[attr-defined]
            pick = next(j for j in order if self.algorithms[j] not in ended)
            if losses[self.safe] - losses[pick] < self.doubt * spread[pick]:
                order.sort(key=lambda j: j != self.safe)
        return order


def as_ranker(
    model: Model, algorithms: Sequence[str], names: Sequence[str], known: Floats | None = None
) -> Ranker:
    """A model that learnt from `known` features of these `names`. It needs those that it kept."""
    columns = list(range(len(names)))
    if isinstance(model, Chosen):
        columns, model = model.columns, model.model
    known = None if known is None else known[:, columns]
    return Ranker(model, tuple(algorithms), tuple(names[j] for j in columns), known)


class Member(NamedTuple):
    """An optimizer as a study names it. It gives up after `limit` evaluations per dimension."""

    name: str
    options: dict[str, Any]
    limit: float | None = None


@dataclass(frozen=True, eq=False)
class Selector:
    """A trained plan. It is an optimizer, so it can be a `method` of `minimize`, or join a study.

    Attributes
    ----------
    turns : tuple of Turn
        What optimizers leave of the budget after the last goes down the ranking.
    algorithms : tuple of str
        All that it may run, as they rank before any feature is known.
    rankers : tuple of Ranker
        The last also serves `predict`.
    members : mapping
        What each label stands for, in a selector of optimizers. Empty for a scenario's.
    notes : dict
        How it was trained. A scenario's has its `cutoff`.
    code : mapping
        The user's optimizers and features, by name. They are never saved.
    """

    turns: tuple[Turn, ...]
    algorithms: tuple[str, ...]
    rankers: tuple[Ranker, ...] = ()
    members: Mapping[str, Member] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    code: Code = field(default_factory=dict)

    def __call__(self, objective: "Objective", rng: np.random.Generator) -> str:
        """Minimise until the objective ends the run, or every optimizer has given up."""
        from optscout.selection.running import run

        return run(self, objective, lambda _: rng.spawn(1)[0])

    def using(self, code: Code) -> Self:
        """This selector with your own optimizers and features, by label or by function's name."""
        return replace(self, code={**self.code, **code})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `optscout.load_selector` opens."""
        from optscout.selection.storage import to_bytes

        content = to_bytes(self)
        try:
            Path(path).write_bytes(content)
        except OSError as error:
            raise InputError(f"cannot write the selector {path}: {error.strerror}") from error

    @cached_property
    def digest(self) -> str:
        """Changes with anything that it would do, but for the user's own code."""
        from optscout.selection.storage import contents

        return hashlib.blake2b(b"".join(contents(self)), digest_size=16).hexdigest()

    @property
    def parts(self) -> list[type["BuiltIn"]]:
        """As for a built-in optimizer: a new revision of one of these makes stored runs stale."""
        from optscout.catalog import KINDS

        return [KINDS[each.name] for each in self.members.values() if each.name in KINDS]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Those that `predict` needs."""
        return self.rankers[-1].feature_names if self.rankers else ()

    def predict(self, features: Table) -> list[str]:
        """The most promising algorithm for each row of a DataFrame, or of a mapping of columns.

        Features are found by name, and others are ignored.
        """
        return [ranking[0] for ranking in self._rankings(features)]

    def predict_costs(self, features: Table) -> "pd.DataFrame":
        """Each algorithm's cost relative to the pick's, a column each. NaN if it is not known.

        They are ratios in a study. In a scenario they only order the algorithms, from 0.
        """
        import pandas as pd

        from optscout.selection.forest import Forest

        table = self._table(features)
        if not self.rankers:
            return pd.DataFrame(np.nan, table.index, self.algorithms)
        model, rows = self.rankers[-1].model, table.to_numpy()
        costs = model.predict_costs(rows)
        if "scenario" in self.notes:
            costs = costs - costs.min(axis=1, keepdims=True)
        elif isinstance(model, Forest):
            costs = np.exp(costs - costs.min(axis=1, keepdims=True))
        elif hasattr(model, "predict_ratios"):
            costs = model.predict_ratios(rows)
        frame = pd.DataFrame(costs, table.index, self.rankers[-1].algorithms)
        return frame.T.groupby(level=0, sort=False).min().T  # Several endings may share a pick.

    def schedules(self, features: Table) -> list[list[tuple[str, float]]]:
        """For each row of a scenario's features, the algorithms to run and the most time for each.

        The last has all that is left.
        """
        if self.members:
            raise InputError("a study's selector measures its own features; run it with minimize")
        return list(map(self.schedule, self._rankings(features)))

    def schedule(self, ranking: list[str]) -> list[tuple[str, float]]:
        """The turns under one ranking. An algorithm that follows itself just goes on."""
        found: list[tuple[str, float]] = []
        for turn in self.turns:
            name = turn.algorithm or ranking[turn.rank % len(ranking)]
            goes_on = found and found[-1][0] == name and turn.ranker is None
            found.append((name, turn.length + (found.pop()[1] if goes_on else 0)))
        return found

    def in_words(self, turns: Sequence[Turn]) -> str:
        unit = "·d evaluations" if self.members else " s" if self.notes.get("cutoff") else ""
        clauses, merged = [], list[Turn]()
        for turn in turns:  # An optimizer that follows itself just goes on.
            if (
                merged
                and turn.algorithm
                and turn.algorithm == merged[-1].algorithm
                and not turn.steps
            ):
                turn = replace(last := merged.pop(), length=last.length + turn.length)
            merged.append(turn)
        for turn in merged:
            if turn.steps:
                steps = " and ".join(map(str, turn.steps))
                clauses.append(f"make {steps}" if self.members else f"compute features ({steps})")
            who = turn.algorithm or ("the pick", "the second choice")[turn.rank]
            length, member = turn.length, self.members.get(who)
            length = min(length, member.limit) if member and member.limit else length
            span = f"for up to {length:,g}{unit}" if length < math.inf else "to the end"
            if turn.ranker is not None:
                ranker = self.rankers[turn.ranker]
                among = [name for name in self.algorithms if name in ranker.algorithms]
                among[5:] = [f"{len(among) - 5:,} more"] if len(among) > 6 else among[5:]
                who = f"a pick among {', '.join(among[:-1])}{' and ' * bool(among[1:])}{among[-1]}"
                if any(ending[1:] for ending in ranker.endings):
                    span = "for a share of the budget, and leave the rest to a second choice"
            clauses.append(f"run {who} {span}")
        return "; then ".join(clauses)

    def __str__(self) -> str:
        """The plan in plain words."""
        text = self.in_words(self.turns)
        return f"{text[0].upper()}{text[1:]}."

    def __repr__(self) -> str:
        return f"<Selector: {self}>"

    def _rankings(self, features: Table) -> list[list[str]]:
        rows = self._table(features).to_numpy()
        if not self.rankers:
            return [list(self.algorithms)] * len(rows)
        names, losses = self.rankers[-1].algorithms, self.rankers[-1].model.predict_costs(rows)
        return [[names[j] for j in order] for order in losses.argsort(axis=1, kind="stable")]

    def _table(self, features: Table) -> "pd.DataFrame":
        import pandas as pd

        names = list(self.feature_names)
        if missing := [name for name in names if name not in features]:
            raise InputError(f"the selector needs features that are absent: {', '.join(missing)}")
        try:
            if not isinstance(features, pd.DataFrame):
                # Series keep their labels, so that pandas lines their rows up.
                given = ((name, features[name]) for name in names or features)
                features = pd.DataFrame({k: v if np.ndim(v) else [v] for k, v in given})
            if (twice := features.columns[features.columns.duplicated()].intersection(names)).size:
                raise ValueError(f"there are two columns {twice[0]!r}")
            return features[names].astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"features must be columns of numbers: {error}") from error
