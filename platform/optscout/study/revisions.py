"""Revisions: what a key knows of the code behind a unit.

A revision is a base, then "+name=value" for each other thing that the code rests on. Release 0.1
wrote the base alone. To keep its keys, a suite or an inner optimizer is named only once its
revision is above the one that it had then.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from optscout.optimizers.base import BuiltIn
from optscout.problems.suites import SUITES
from optscout.study import history
from optscout.study.own_code.files import HELPERS, FileCode
from optscout.study.plan import Plan
from optscout.study.spec import Study
from optscout.study.versions import installed
from optscout.workspace.workspace import Workspace

_FIRST = {"SAACMES": 2}  # All others began at 1.


def of_suites(study: Study) -> dict[str, str]:
    revisions = {entry.suite: SUITES[entry.suite].revision for entry in study.problems}
    return {f"suite:{suite}": str(number) for suite, number in revisions.items() if number > 1}


def resting_on(optimizer: object) -> str:
    """What follows the base. A user's callable may be a built-in optimizer, or a selector."""
    if not type(optimizer).__module__.startswith("optscout."):
        return ""
    return of_parts(getattr(optimizer, "parts", ()), getattr(optimizer, "library", None))


def of_instance(optimizer: object) -> str:
    """What a built-in optimizer adds to the base of the user's code that holds it."""
    name = type(optimizer).__name__
    raised = isinstance(optimizer, BuiltIn) and optimizer.revision != _FIRST.get(name, 1)
    return f"+{name}={optimizer.revision}" if raised else ""  # type: ignore[attr-defined]


def of_parts(parts: Iterable[type[BuiltIn]], library: str | None = None) -> str:
    """What follows the base, for code that runs these optimizers and wraps this library."""
    found: dict[str, object] = {}
    waiting, libraries = list(parts), {library}
    while waiting:
        part = waiting.pop()
        waiting += part.parts
        libraries.add(part.library)
        if part.revision != _FIRST.get(part.__name__, 1):
            found[part.__name__] = part.revision
    found |= installed(filter(None, libraries))
    return "".join(f"+{name}={found[name]}" for name in sorted(found))


def inherit(workspace: Workspace, plan: Plan) -> Plan:
    """Keep a bare base where release 0.1 stored units under it, made with what is there today."""
    bases = {name: each.split("+")[0] for name, each in plan.revisions.items() if "+" in each}
    if not bases:
        return plan
    recorded = (history.read_invocation(workspace, i) for i in history.invocation_ids(workspace))
    early = list(takewhile(lambda each: each.key_format == 1, filter(None, recorded)))
    revisions = dict(plan.revisions)
    for name, base in bases.items():
        makers = [each for each in early if each.missing and each.revisions.get(name) == base]
        if makers and all(_as_then(maker, plan, name) == revisions[name] for maker in makers):
            revisions[name] = base
    return replace(plan, revisions=revisions)


def _as_then(maker: history.Invocation, plan: Plan, name: str) -> str:
    """The revision that an early invocation would have written today, as far as can be told."""
    known, code = dict(maker.versions), plan.code.get(name)
    today = dict(re.findall(r"\+([\w-]+)=([^+]*)", plan.revisions[name]))
    if isinstance(code, FileCode) and HELPERS in today:
        # It did not watch these files, so only their dates can show that they are the same.
        edited = max(Path(source.origin).stat().st_mtime for source in code.helpers.values())
        known[HELPERS] = today[HELPERS] if edited < maker.started else "edited"
    return maker.revisions[name] + "".join(f"+{part}={known.get(part)}" for part in today)
