import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from optscout.core.values import DOUBLE, SINGLE, Precision, as_floats, as_value
from optscout.errors import InputError
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem

pytestmark = pytest.mark.filterwarnings("error")


class Tensor:
    """Like a tensor that carries gradients, it refuses to become an array."""

    dtype = "torch.float32"

    def item(self):
        return 2.0

    def __array__(self, *_, **__):
        raise RuntimeError("detach it first")


@pytest.mark.parametrize(
    "two",
    [2, np.float32(2), np.array(2.0), [[2.0]], np.ma.array([2]), Fraction(2), Decimal(2), Tensor()],
)
def test_any_single_number_is_a_value(two):
    assert (as_value(two), type(as_value(two))) == (2, float)


@pytest.mark.parametrize("masked", [np.ma.masked, [np.ma.masked], np.ma.array([0.0], mask=True)])
def test_a_masked_value_is_a_failure_in_a_study_too(masked):
    problem = Problem(lambda x: masked if x[0] else 5.0, Box.cube(0, 1, 1))
    run = Objective(problem, 2).record(lambda f: [f([0]), f([1])])
    assert run.trace_values.tolist() == [5]
    np.testing.assert_equal(problem.evaluate(np.array([[0.0], [1.0]])), [5, math.nan])


def test_huge_numbers_are_infinite():
    assert [as_value(n) for n in (10**400, -(10**400), Decimal("1e400"))] == [
        math.inf, -math.inf, math.inf
    ]  # fmt: skip


@pytest.mark.parametrize(
    "wrong",
    [None, "1.5", b"1", 1j, np.complex64(1), [], [1, 2], np.ma.array([1, 2], mask=[1, 0]), {},
     (1.0, np.zeros(2)), np.timedelta64(1, "ns")],
)  # fmt: skip
def test_anything_else_is_refused(wrong):
    with pytest.raises(InputError, match="must return one real number, got"):
        as_value(wrong)


def test_arrays_are_copied_and_their_masks_become_nan():
    row = np.ma.array([1, 2], mask=[0, 1])
    for given in (row, [1, np.ma.masked], [1, None]):
        np.testing.assert_equal(as_floats(given, "y"), [1, math.nan])
    np.testing.assert_equal(as_floats([row, row], "X"), [[1, math.nan]] * 2)
    own = np.ones(2)
    assert not np.shares_memory(as_floats(own, "y"), own)
    for wrong in ([1j], [[1], [1, 2]], "here"):
        with pytest.raises(InputError, match="y must be an array of real numbers"):
            as_floats(wrong, "y")


@pytest.mark.parametrize(
    ("values", "epsilon"),
    [
        ([np.float32(1)], SINGLE),
        ([Tensor()], SINGLE),
        ([np.float16(1)], np.finfo(np.float16).eps),
        ([0.1, np.float32(1), 0.1], SINGLE),
        (np.float32([0.1, 0.2, 0.3]).tolist(), SINGLE),
        ([*np.float32([0.1, 0.2, 0.3]).tolist(), 0.1], DOUBLE),
        ([1.0, 0.25, 1_000_001.0, 7, np.float32("nan")], DOUBLE),
    ],
)
def test_precision_is_read_from_the_type_or_the_digits(values, epsilon):
    precision = Precision()
    for value in values:
        precision.read(value)
    assert precision.epsilon == epsilon
