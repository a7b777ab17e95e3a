from pathlib import Path

import pytest

from tests.python.processes import run_python

HERE = Path(__file__).parent


@pytest.mark.parametrize("target", ["dg2", "bmg"])
def test_kernels_on_a_gpu(target):
    files = HERE / "test_kernels.py", HERE / "test_parallel_grids.py"
    run_python("-m", "pytest", "-q", *files, JAXE_TARGET=target)


SHARDED = """
import jax, numpy as np
from jax.sharding import NamedSharding, PartitionSpec as P
from tests.python.ops.checks import whole
from tests.python.pallas.test_parallel_grids import matmul

mesh = jax.sharding.Mesh(jax.devices(), "rows")
x, y = whole(512, 128), whole(128, 128)
rows = jax.device_put(x, NamedSharding(mesh, P("rows")))
by_hand = jax.shard_map(
    matmul, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"), check_vma=False
)
stored = jax.export.export(jax.jit(matmul))(x, y).call
for fn, is_parallel in (by_hand, True), (matmul, False), (stored, False):
    compiled = jax.jit(fn).lower(rows, y).compile()
    np.testing.assert_array_equal(compiled(rows, y), x @ y)
    assert ('jaxe_parallel="true"' in compiled.as_text()) == is_parallel
"""


def test_only_a_kernel_that_the_partitioner_leaves_alone_is_parallel():
    run_python("-c", SHARDED, JAXE_CPU_DEVICES="2")
