import sys
from pathlib import Path

import pytest

import jaxe
from jaxe import memory
from tests.python.gpu.legs import python, run, stand_in

HERE = Path(__file__).parent


@pytest.mark.parametrize("leg", ["cpu", "level_zero", "level_zero_that_fetches_descriptors"])
def test_the_cases_pass(leg):
    if leg == "cpu":
        variables = {"JAXE_SHAREABLE_MEMORY": "1", "JAXE_CPU_DEVICES": "2"}
    else:
        variables = stand_in(STAND_IN_GPUS="card,card", STAND_IN_IPC="fetch" * ("fetch" in leg))
    python("-m", "pytest", "-q", str(HERE / "memory_cases.py"), **variables)


def test_node_ids_do_not_depend_on_the_affinity_mask():
    text = "from jaxe import memory; print(*(device.node_id for device in memory.devices()))"
    variables = stand_in(STAND_IN_GPUS="tiled,tiled")
    ids = python("-c", text, **variables).split()
    assert len(set(ids)) == 4
    assert python("-c", text, ZE_AFFINITY_MASK="3,1", **variables).split() == [ids[3], ids[1]]


def test_a_c_program_needs_no_python(tmp_path):
    program = tmp_path / "memory_user"
    flags = ["-std=c99", "-Wall", "-Werror", "-pedantic", "-I", jaxe.include_dir()]
    run(["cc", *flags, HERE / "memory_user.c", memory.library_path(), "-o", program], {})
    run([program], {"VIRTUAL_ENV": sys.prefix, "JAXE_TARGET": "dg2", "JAXE_SHAREABLE_MEMORY": "1"})
