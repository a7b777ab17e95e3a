"""Making HLO modules, passing them through parts of our compiler, and running them."""

import subprocess
from pathlib import Path

import jax
import numpy as np
from jax._src import compiler
from jax._src.interpreters import mlir
from jaxlib import _hlo, _jax

ROOT = Path(__file__).parents[3]


def tool(mode, proto):
    """Runs tests/cpp/hlo_tool, which is built with the C++ tests."""
    built = [*ROOT.glob("build/hlo_tool"), *ROOT.glob("build/*/hlo_tool")]
    assert built, "build the C++ tests first: make test"
    newest = max(built, key=lambda path: path.stat().st_mtime)
    return subprocess.run(
        [newest, mode], input=proto, capture_output=True, timeout=120, check=False
    )


def processed(mode, proto):
    result = tool(mode, proto)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def from_function(fn, *args, **jit_options):
    lowered = jax.jit(fn, **jit_options).trace(*args).lower(lowering_platforms=("oneapi",))
    code = mlir.module_to_bytecode(lowered.compiler_ir("stablehlo"))
    computation = _jax.mlir.mlir_module_to_xla_computation(
        code, use_tuple_args=False, return_tuple=False
    )
    return computation.as_serialized_hlo_module_proto()


def from_text(text):
    return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


def to_text(proto):
    return _hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string()


def run_on_xla(proto, *args):
    """The module's results as XLA:CPU computes them."""
    device = jax.devices("cpu")[0]
    options = compiler.get_compile_options(num_replicas=1, num_partitions=1)
    code = _jax.mlir.hlo_to_stablehlo(proto)
    executable = device.client.compile_and_load(code, _jax.DeviceList((device,)), options)
    return [np.asarray(x) for x in executable.execute([jax.device_put(x, device) for x in args])]
