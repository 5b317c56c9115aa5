"""How the numbers of users' code become ours, and how finely they were rounded."""

import math
import reprlib
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError

DOUBLE, SINGLE = 2.0**-52, 2.0**-23
_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": SINGLE}


def as_value(returned: Any, demand: str = "the objective must return") -> float:
    """One real number as a float. A masked one is NaN, and one beyond the range is infinite.

    As in SciPy, an array, tensor or list of one element counts. Anything else is an `InputError`,
    whose message begins with `demand`.
    """
    if isinstance(returned, float):
        return float(returned)
    number = returned
    try:
        while isinstance(number, list | tuple) and len(number) == 1:
            number = number[0]
        if np.ma.is_masked(number) and np.size(number) == 1:
            return math.nan
        if getattr(getattr(number, "dtype", None), "kind", "f") not in "mM":  # Dates and durations.
            # A tensor's own `item` also works on a GPU, and where it carries gradients.
            number = (number if hasattr(number, "item") else np.asarray(number)).item()
            if not isinstance(number, str | bytes | complex | np.complexfloating):
                return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
    except (TypeError, ValueError, RuntimeError):
        pass
    raise InputError(f"{demand} one real number, got {reprlib.repr(returned)}")


def as_floats(given: Any, name: str) -> Floats:
    """A new float64 array of `given`, in which masked entries and None are NaN."""
    try:
        array = np.asarray(_unmasked(given))
        if array.dtype.kind not in "cmM":
            return np.array(array, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    raise InputError(f"{name} must be an array of real numbers, got {reprlib.repr(given)}")


def _unmasked(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return [each if isinstance(each, float) else _unmasked(each) for each in given]
    return np.where(given.mask, np.nan, given.data) if np.ma.is_masked(given) else given


def stated_epsilon(returned: Any) -> float:
    """The machine epsilon of the type of `returned`, which may be another library's tensor."""
    if isinstance(returned, float):
        return DOUBLE
    dtype = str(getattr(returned, "dtype", ""))
    return next((epsilon for name, epsilon in _EPSILONS.items() if name in dtype), DOUBLE)


class Precision:
    """The relative rounding error of an objective's values, as far as they have shown it.

    A finite difference that suits float64 is lost in the rounding of float32. The values' type
    tells, unless the objective widened them, as `tensor.item()` does. Then their digits tell: all
    fit into 24 bits, and not merely because they are round numbers.

    Attributes
    ----------
    epsilon : float
        That of float64 until the values show otherwise, so read it anew after evaluations.
    """

    def __init__(self) -> None:
        self.epsilon = self._stated = DOUBLE
        self._narrow = 0  # The values that fit into float32, or −1 once one did not.
        self._ragged = False

    @property
    def visible(self) -> float:
        """The least relative change of a value from which a slope can be told."""
        return 1e3 * self.epsilon

    def read(self, returned: Any) -> float:
        """`as_value`, taking note of the precision."""
        if self._narrow < 0 and isinstance(returned, float):
            return float(returned)
        value = as_value(returned)
        self.note(value, stated_epsilon(returned))
        return value

    def note(self, value: float, stated: float = DOUBLE) -> None:
        """Learn from a value, whose type had the epsilon `stated`."""
        if (self._narrow < 0 and stated == DOUBLE) or not math.isfinite(value):
            return
        if self._narrow >= 0:
            mantissa = math.frexp(value)[0]
            self._narrow = self._narrow + 1 if (mantissa * 2**24).is_integer() else -1
            count = value.is_integer() and abs(value) < 2**32
            self._ragged |= not (count or (mantissa * 2**16).is_integer())
        self._stated = max(self._stated, stated)
        # Three values, since a polynomial at a round start may give one such value by chance.
        self.epsilon = max(self._stated, SINGLE if self._ragged and self._narrow >= 3 else DOUBLE)
