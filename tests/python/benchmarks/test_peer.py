"""Which backend the benchmark compares jaxe with."""

import pytest

from benchmarks import speed
from benchmarks.results import Results, program_rows
from tests.python.processes import run_python


@pytest.mark.parametrize(
    ("device", "installed", "peer"),
    [
        ("NVIDIA H100 80GB HBM3", {"cuda"}, "cuda"),
        ("NVIDIA H100 80GB HBM3", set(), "cpu"),
        ("gfx90a:sramecc+:xnack-", {"cuda", "rocm"}, "rocm"),
        ("Intel(R) Arc(TM) A770 Graphics", {"cuda"}, "cpu"),  # that backend has another GPU
        ("AMD Ryzen 7 5800H with Radeon Graphics", {"rocm"}, "cpu"),
    ],
)
def test_the_default_is_the_backend_for_the_same_gpu(device, installed, peer):
    assert speed.default_peer(device, installed.__contains__) == peer


def test_the_table_names_the_peer():
    assert "XLA:CUDA" in program_rows(Results("", peer=speed.title_of("cuda")))[0]


def test_a_missing_peer_is_an_error():
    failure = run_python(speed.__file__, "--peer", "abacus", succeeds=False)
    assert "no backend called abacus" in failure.stderr
