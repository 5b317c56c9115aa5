"""`learn`: a policy from earlier problems. `policy=` learns likewise from a folder of journals."""

import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from optscout.auto.policy import FILE_NAME, load
from optscout.auto.prior.file import Earlier, Prior
from optscout.core.space import Space
from optscout.errors import DataWarning, InputError
from optscout.optimizers.quiet import ONE_THREAD, Quiet
from optscout.session import arguments, journal
from optscout.session.learn.digest import digest, in_space_of, place_of
from optscout.session.learn.report import report
from optscout.session.learn.sources import Solved, from_journal, from_optuna, from_workspace


@dataclass(frozen=True, repr=False)
class LearnedPolicy:
    """What `learn` found. Printing it shows the `report`."""

    _prior: Prior
    _problems: list[Solved]

    @cached_property
    def report(self) -> str:
        with Quiet():
            return report(self._prior, self._problems)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `policy=` takes. Only an earlier policy is overwritten."""
        file = arguments.path("path", path)
        try:
            held = file.read_bytes() if file.is_file() else b""
            if held and b'"optscout_policy"' not in held:
                raise InputError(f"{file} exists and is not a policy; name another file")
            file.write_text(self._prior.text(), "utf-8")
        except OSError as error:
            raise InputError(f"cannot write the policy {file}: {error.strerror}") from error

    def __repr__(self) -> str:
        return self.report


def learn(sources: Any) -> LearnedPolicy:
    """Learn from earlier problems of one kind how to solve the next. It evaluates nothing.

    Parameters
    ----------
    sources : path or optuna.Study, or an iterable of them, oldest first
        Journals of `minimize` or `Session`, folders of them (`*.jsonl`), workspaces, or studies.
        All need the same parameters in the same units. Their bounds may differ.

    Returns
    -------
    LearnedPolicy
        Its `save(path)` writes the file for `minimize(..., policy=path)`.

    Warns
    -----
    DataWarning
        For each source in which no evaluation worked. It is left out.
    """
    found = _read(sources)
    problems = [problem for _, held in found for problem in held]
    skipped = [name for name, held in found if not held]
    if not problems:
        raise InputError(f"there is nothing to learn from: no evaluation worked in {skipped[0]}")
    for other in problems:
        if not _alike(_parameters(other.space), _parameters((last := problems[-1]).space)):
            raise InputError(
                f"one policy serves one set of parameters, but {other.source} has "
                f"{_told(*_parameters(other.space))} and {last.source} has "
                f"{_told(*_parameters(last.space))}; learn from each kind apart"
            )
    for source in skipped:
        warnings.warn(f"{source} is left out: no evaluation worked", DataWarning, stacklevel=2)
    return _learned(problems, skipped)


def policy_for(given: Any, space: Space, own: Any, context: Collection[str]) -> Prior | None:
    """What `policy=` names, for a problem in `space` whose journal is `own`."""
    path, own = arguments.path("policy", given), own and arguments.path("journal", own)
    if own and not path.exists() and own.parent.resolve() == path.resolve():
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {path}: {error.strerror}") from error
    exported = any((path / name).is_file() for name in (FILE_NAME, "selector.npz"))
    policy = load(str(path)) if exported or not path.is_dir() else None
    if path.is_dir() and (problems := _before(own, path, space)):
        policy = _learned(problems, [])._prior
    if policy is not None and not _alike(
        theirs := (len(policy.log), policy.names, sorted(policy.choices)), _parameters(space)
    ):
        raise InputError(
            f"the policy {path} was learned on {_told(*theirs)}, "
            f"but this problem has {_told(*_parameters(space))}"
        )
    if policy and (lacking := sorted(policy.problems[-1].context.keys() - context)):
        message = (
            f"the policy's problems have {', '.join(lacking)} in their context, but this has not"
        )
        warnings.warn(message, DataWarning, stacklevel=4)
    return policy and _aligned(policy, space)


def _before(own: Path | None, folder: Path, space: Space) -> list[Solved]:
    """The problems that began before `own` did, so that a run resumes with what it knew."""
    problems, unused = list[Solved](), []
    for file in _journals(folder, own):
        try:
            found = from_journal(file)
        except InputError as error:
            unused.append(str(error))
            continue
        for each in found:  # Where this problem has no names, the first journal's are the rule.
            like = space if space.names or not problems else problems[0].space
            if _alike(theirs := _parameters(each.space), _parameters(like)):
                problems.append(each)
            else:
                unused.append(f"{file} has {_told(*theirs)}")
    if unused:
        more = f" (and {len(unused) - 1} more)" * (len(unused) > 1)
        warnings.warn(f"the policy leaves out a file: {unused[0]}{more}", DataWarning, stacklevel=5)
    return problems


def _learned(problems: list[Solved], skipped: list[str]) -> LearnedPolicy:
    names, choices = problems[-1].space.names, dict[str, list[Any]]()
    problems = [in_space_of(each, names, choices) for each in problems]
    provenance = {
        "learned": datetime.now(UTC).isoformat(timespec="seconds"),
        "problems": [{"source": p.source, "evaluations": p.evaluations} for p in problems],
        "left_out": skipped,
    }
    with Quiet(), ONE_THREAD:
        return LearnedPolicy(digest(problems, provenance), problems)


def _aligned(prior: Prior, space: Space) -> Prior | None:
    """With parameters and categories in the order of `space`, less problems that it rules out."""
    if not (prior.names and space.names):
        return prior
    order = [prior.names.index(name) for name in space.names]
    places = {
        i: [place_of(c, [*map(journal.label, own)]) for c in prior.choices[space.names[i]]]
        for i, own in space.choices.items()
    }

    def moved(x: list[float]) -> list[float]:
        return [places[i][int(x[j])] if i in places else x[j] for i, j in enumerate(order)]

    def turned(each: Earlier) -> Earlier:
        h = each.curvature and np.array(each.curvature)[np.ix_(order, order)].tolist()
        points = [*map(moved, each.points)]
        return each.model_copy(update={"x": moved(each.x), "points": points, "curvature": h})

    problems = [p for p in map(turned, prior.problems) if all(p.x[i] >= 0 for i in places)]
    update = {key: [getattr(prior, key)[j] for j in order] for key in ("names", "log", "step")}
    return prior.model_copy(update=update | {"problems": problems}) if problems else None


_Parameters = tuple[int, Sequence[str], list[str]]  # Their number, names, and those with choices.


def _parameters(space: Space) -> _Parameters:
    return len(space.lower), space.names, sorted(space.names[i] for i in space.choices)


def _alike(one: _Parameters, other: _Parameters) -> bool:
    """Parameters without names go by their order."""
    named = not (one[1] and other[1]) or set(one[1]) == set(other[1])
    return one[0] == other[0] and one[2] == other[2] and named


def _told(count: int, names: Sequence[str], categorical: list[str]) -> str:
    listed = ", ".join(name + " (choices)" * (name in categorical) for name in names)
    return f"the parameters {listed}" if names else f"{count} coordinate{'s' * (count > 1)}"


def _read(sources: Any) -> list[tuple[str, list[Solved]]]:
    """Each source's name and problems. One that is named twice counts once."""
    several = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    found: dict[object, tuple[str, list[Solved]]] = {}
    for given in sources if several else [sources]:
        if hasattr(given, "get_trials"):
            found[id(given), given.study_name] = (
                f"the study {given.study_name!r}",
                from_optuna(given),
            )
            continue
        path = arguments.path("each source", given)
        if "://" in str(given):
            found[given] = str(given).rpartition("@")[2], from_workspace(str(given))
        elif (path / "optscout.json").is_file():
            found[path.resolve()] = str(path), from_workspace(str(path))
        elif not (files := _journals(path, None) if path.is_dir() else [path]):
            raise InputError(f"{path} is not a workspace, and holds no journal (*.jsonl)")
        else:
            found |= {file.resolve(): (str(file), from_journal(file)) for file in files}
    if not found:
        raise InputError("learn needs at least one journal or workspace")
    return list(found.values())


def _journals(folder: Path, own: Path | None) -> list[Path]:
    """In the order in which they began, up to `own`."""
    last = np.inf if own is None else journal.began(own)
    timed = sorted((journal.began(file), file) for file in folder.glob("[!.]*.jsonl"))
    return [file for time, file in timed if time < last]
