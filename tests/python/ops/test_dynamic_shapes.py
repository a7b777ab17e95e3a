from pathlib import Path

from tests.python.processes import run_python


def test_kernels_for_any_size(tmp_path):
    cases = Path(__file__).with_name("dynamic_shape_cases.py")
    run_python("-m", "pytest", "-q", cases, JAXE_DEBUG="", JAXE_CACHE_DIR=tmp_path)
