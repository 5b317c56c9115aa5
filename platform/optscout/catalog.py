"""Every optimizer that a study or `minimize` can name."""

from collections.abc import Mapping

from optscout.auto.optimizer import Auto
from optscout.errors import InputError
from optscout.optimizers import catalog
from optscout.optimizers.base import BuiltIn

KINDS: dict[str, type[BuiltIn]] = {"auto": Auto, **catalog.BUILT_INS}


def build(name: str, options: Mapping[str, object]) -> BuiltIn:
    """The optimizer called `name`, with `options` in place of its defaults."""
    if name == "schedule":
        raise InputError("the optimizer 'schedule' is gone; use 'auto', which does better")
    return catalog.build(name, options, KINDS)
