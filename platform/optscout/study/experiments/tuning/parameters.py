"""The options that are tuned: a `Space` with conditions, seen as a unit cube."""

import json
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.core.space import Space
from optscout.errors import InputError, unknown

Setting: TypeAlias = dict[str, Any]  # The values of the parameters whose conditions hold.

MAX_PARAMETERS = 100


class Parameters:
    """An optimizer's `tune` table. A point of the cube holds a share of each parameter's range."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        if len(table) > MAX_PARAMETERS:
            raise InputError(f"tune: the limit is {MAX_PARAMETERS} parameters")
        ranges = {
            name: {k: v for k, v in given.items() if k != "when"} if _is_table(given) else given
            for name, given in table.items()
        }
        try:
            self.space = space = Space.named(ranges)
        except InputError as error:
            raise InputError(str(error).replace("bounds[", "tune[", 1)) from None
        self.names = space.names
        for i, name in enumerate(self.names):
            if space.endless[i]:
                raise InputError(f"tune.{name}: both bounds must be finite")
            if _is_table(table[name]) and table[name].keys() & {"start", "step"}:
                raise InputError(f"tune.{name} takes no `start` or `step`; `options` has defaults")
        if not space.free.any():
            raise InputError("tune: every parameter has just one value")
        self._conditions = {i: self._when(name, table[name]) for i, name in enumerate(self.names)}
        try:
            self._order = list(TopologicalSorter(self._conditions).static_order())
        except CycleError as error:
            circle = " and ".join(self.names[i] for i in error.args[1][1:])
            raise InputError(f"tune: the conditions of {circle} form a circle") from None
        # Whole numbers and listed values each get a stretch of the range.
        self._listed = {i: np.array(values, dtype=float) for i, values in space.values.items()}
        half = 0.5 * space.whole
        low, high = space.lower - half, space.upper + half
        for i, values in self._listed.items():
            low[i], high[i] = -0.5, len(values) - 0.5
        self._log = space.log & ~np.isin(np.arange(len(low)), list(self._listed))
        self._low = self._warped(low)
        self._width = np.maximum(self._warped(high) - self._low, 1e-300)

    def values(self, shares: Floats) -> Floats:
        """The points of `space` at these points (n, d) of the cube, to digits that can be typed."""
        x = self._low + np.clip(shares, 0, 1) * self._width
        x[:, self._log] = np.exp(x[:, self._log])
        for i, values in self._listed.items():
            x[:, i] = values[np.clip(np.rint(x[:, i]).astype(int), 0, len(values) - 1)]
        for i in np.flatnonzero(self.space.free & ~self.space.discrete).tolist():
            grain = self._width[i] * (x[:, i] if self._log[i] else np.ones(len(x))) / 200
            scale = 10.0 ** np.floor(np.log10(grain))
            x[:, i] = [float(f"{value:.15g}") for value in np.rint(x[:, i] / scale) * scale]
        return self.space.snap(x) + 0.0

    def shares(self, x: Floats) -> Floats:
        """The inverse of `values`. A parameter whose condition fails lies in the middle."""
        places = x.copy()
        for i, values in self._listed.items():
            places[:, i] = np.searchsorted(values, x[:, i])
        return np.where(self.active(x), (self._warped(places) - self._low) / self._width, 0.5)

    def active(self, x: Floats) -> Bools:
        """Whose conditions hold, at points (n, d) of `space`."""
        active = np.full(x.shape, True)
        for i in self._order:
            for parent, allowed in self._conditions[i].items():
                active[:, i] &= active[:, parent] & np.isin(x[:, parent], allowed)
        return active

    def setting(self, x: Floats) -> Setting:
        shown = zip(self.space.shown(x).items(), self.active(x[None])[0], strict=True)
        return {name: value for (name, value), active in shown if active}

    def nearest(self, given: Setting) -> tuple[Floats, bool]:
        """The point of `space` that is most like these values, and whether it is the same."""
        x = self.values(np.full((1, len(self.names)), 0.5))[0]
        for i, name in enumerate(self.names):
            if name in given and not np.isnan(number := self._number(i, given[name])):
                x[i] = number
        x = self.space.snap(x)
        same = (
            name in given and self._number(i, given[name]) == x[i]
            for i, name in enumerate(self.names)
            if self.active(x[None])[0, i]
        )
        return x, all(same)

    def _number(self, i: int, value: object) -> float:
        if i in self.space.choices:
            typed = [json.dumps(each, default=repr) for each in (value, *self.space.choices[i])]
            return typed.index(typed[0], 1) - 1 if typed[0] in typed[1:] else np.nan
        return float(value) if type(value) in (int, float) else np.nan  # type: ignore[arg-type]

    def _warped(self, x: Floats) -> Floats:
        return np.where(self._log, np.log(np.where(self._log, x, 1.0)), x)

    def _when(self, name: str, given: Any) -> dict[int, list[float]]:
        """For each parameter that this one depends on, the values at which it counts."""
        when = given.get("when", {}) if _is_table(given) else {}
        found: dict[int, list[float]] = {}
        if not _is_table(when):
            raise InputError(f'tune.{name}.when: expected a table such as {{ strategy = "best" }}')
        for parent, values in when.items():
            place = f"tune.{name}.when"
            if parent not in self.names:
                raise InputError(f"{place}: {unknown('tuned parameter', parent, self.names)}")
            if (self.space.free & ~self.space.discrete)[i := self.names.index(parent)]:
                raise InputError(f"{place}: {parent} needs `choices`, `values` or `integer`")
            found[i] = []
            for value in values if isinstance(values, list) and values else [values]:
                x = np.full(len(self.names), self._number(i, value))
                if np.isnan(x[i]) or self.space.snap(x)[i] != x[i]:
                    raise InputError(f"{place}: {parent} is never {value!r}")
                found[i].append(x[i])
        return found


def _is_table(given: object) -> bool:
    return isinstance(given, Mapping)
