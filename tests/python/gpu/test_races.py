"""A sample of `make races`, and proof that it sees a race."""

import pytest

from tests.python.gpu.legs import python

SAMPLES = {
    "generic": "transpose softmax cumsum sort_rows scatter_overlap while_kernel matmul_odd_int8",
    "dg2:1": "sum scatter_add matmul_nn_bf16 matmul_deep_bf16 conv_strided_bf16 pallas",
    "bmg:1": "softmax matmul_batched_bf16 radix_sort top_k scatter_skewed_rows guarded_branches qr",
}


def races(arguments, status=0, **variables):
    return python("-m", "tools.races", *arguments.split(), status=status, **variables)


@pytest.mark.parametrize("gpu", SAMPLES)
def test_kernels_are_right_and_have_no_race(gpu):
    count = len(SAMPLES[gpu].split())
    assert f"{count} cases: {count} passed" in races(f"{SAMPLES[gpu]} --gpus {gpu}")


@pytest.mark.parametrize(
    ("gpu", "case", "barrier"),
    [
        ("generic:1", "matmul_batched_f32", 2),  # at the end of each step
        ("dg2:1", "sum", 1),  # the waits of its shuffles must not stand in for it
    ],
)
def test_a_dropped_barrier_is_caught(gpu, case, barrier):
    output = races(f"{case} --gpus {gpu}", status=1, STAND_IN_DROP_BARRIER=str(barrier))
    assert "data race at local memory" in output


def test_an_unknown_case_is_refused():
    assert "no case is called matmul_none" in races("matmul_none", status=2)
