import numpy as np
import pytest

from tools.compare import EQUAL, IDENTICAL, Tolerance, difference

EPSILON = np.finfo(np.float32).eps
LOOSE = Tolerance(of_element=4, of_largest=4)


@pytest.mark.parametrize(
    ("got", "want", "tolerance", "agree"),
    [
        ([np.nan, np.inf], [np.nan, np.inf], EQUAL, True),
        ([np.nan], [1], LOOSE, False),
        ([1], [np.nan], LOOSE, False),
        ([np.inf, 1], [np.inf, 2], LOOSE, False),
        ([3e38], [np.inf], LOOSE, False),
        ([-0.0], [0.0], EQUAL, True),
        ([-0.0], [0.0], IDENTICAL, False),
        ([1 + EPSILON], [1], EQUAL, False),
        ([1 + 2 * EPSILON], [1], Tolerance(of_element=2), True),
        ([1 + 3 * EPSILON], [1], Tolerance(of_element=2), False),
        ([EPSILON, 1], [0, 1], Tolerance(of_element=2), False),
        ([EPSILON, 1], [0, 1], Tolerance(of_largest=2), True),
    ],
)
def test_floats(got, want, tolerance, agree):
    assert (difference(np.float32(got), np.float32(want), tolerance) is None) == agree


def test_integers_are_never_close():
    report = difference({"n": np.int64([0, 2**60])}, {"n": np.int64([0, 2**60 + 1])}, LOOSE)
    assert report.startswith("wrong int64 values\n  at [1]")
    assert report.endswith("in result['n']")


def test_types_and_structure_must_be_equal():
    assert difference(np.float16(1), np.float32(1), LOOSE).startswith("wrong type")
    assert difference(np.ones(1), np.ones(2), LOOSE).startswith("wrong type")
    assert difference([np.ones(1)], np.ones(1), LOOSE).startswith("wrong structure")
