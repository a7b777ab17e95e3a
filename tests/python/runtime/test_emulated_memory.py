from pathlib import Path

from tests.python.processes import run_python


def test_the_runtime_and_its_extensions_work_where_the_host_cannot_touch_device_memory():
    here = Path(__file__).parent
    names = "transfers", "execution", "feeds", "offloading"
    tests = *(here / f"test_{name}.py" for name in names), here.parent / "extending"
    run_python("-m", "pytest", "-q", *tests, JAXE_TARGET="dg2")
