import numpy as np
import pytest

from tests.python.gpu.legs import python
from tools.models.agreement import judge_bfloat16, judge_float32

REFERENCE = {"loss": np.array(3.0), "token losses": np.full(4, 3.0), "logits": np.arange(6.0)}


def off_by(error):
    return {name: value * (1 + error) for name, value in REFERENCE.items()}


def test_a_tiny_model_trains_as_on_xla_with_the_kernels_of_bmg():
    script = """
import functools, sys
from tools.models import __main__, programs
programs.MODELS["tiny"] = functools.partial(programs.training, width=64, heads=2, layers=1)
sys.exit(__main__.main())
"""
    lines = python("-c", script, "tiny", JAXE_TARGET="bmg").splitlines()
    passed = [line.split()[1] for line in lines if line.endswith(" ok")]
    assert passed == ["float32"] * 3 + ["bfloat16"] * 3


@pytest.mark.parametrize(("error", "passes"), [(1e-6, True), (2**-11, False), (np.nan, False)])
def test_float32_allows_only_its_own_rounding(error, passes):
    assert [found.passes for found in judge_float32(off_by(error), REFERENCE)] == [passes] * 3


@pytest.mark.parametrize(("error", "passes"), [(-0.019, True), (0.021, False), (np.nan, False)])
def test_bfloat16_allows_twice_the_error_of_xla_whose_mean_may_be_lucky(error, passes):
    theirs = off_by(0.01) | {"loss": REFERENCE["loss"]}
    findings = judge_bfloat16(off_by(error), theirs, REFERENCE)
    assert [found.passes for found in findings] == [passes] * 3
