"""Every optimizer that a study can name."""

from collections.abc import Mapping

from optscout.optimizers import catalog
from optscout.optimizers.base import BuiltIn


def build(name: str, options: Mapping[str, object]) -> BuiltIn:
    """The optimizer called `name`, with `options` in place of its defaults."""
    return catalog.build(name, options)
