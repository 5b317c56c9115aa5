"""Studies of earlier releases, as today's."""

from typing import Any

from optscout.errors import InputError


def study_file(table: dict[str, Any]) -> dict[str, Any]:
    """A study that is about to be run."""
    if any(key.strip().lower() == "switching" for key in table):
        raise InputError(
            "switching: auto no longer consults a trained forest. List optimizers, replace this "
            "table by [selector], and run the result with minimize(method=results.selector)"
        )
    return table


def stored_study(table: dict[str, Any]) -> dict[str, Any]:
    """A study as an invocation recorded it, with every key spelled out."""
    return {key: value for key, value in table.items() if key != "switching"}
