"""Put native kernels into programs: by a call, with user data, and by a compiler pass.

Usage: JAX_PLATFORMS=oneapi,cpu python examples/extending/own_kernels.py
"""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import jax
import jax.extend.xla
import jax.numpy as jnp
from jaxlib import _hlo  # type: ignore[attr-defined]

import jaxe


def build_kernels() -> ctypes.CDLL:
    includes = ["-isystem", jax.ffi.include_dir(), "-I", jaxe.include_dir()]
    source = Path(__file__).with_name("kernels.cc")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernels.so"
        command = ["c++", "-std=c++17", "-shared", "-fPIC", *includes, str(source), "-o", library]
        subprocess.run(command, check=True)
        return ctypes.CDLL(library)


def use_hard_tanh(serialized: bytes) -> bytes | None:
    """Replaces each float32 tanh by a call. jaxlib cannot build a call, but it can parse one."""
    text, count = re.subn(
        r"(= f32\S*) tanh\(([^)]*)\)",
        r'\1 custom-call(\2), custom_call_target="hard_tanh", api_version=API_VERSION_TYPED_FFI',
        _hlo.HloModule.from_serialized_hlo_module_proto(serialized).to_string(),
    )
    return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto() if count else None


def main() -> None:
    kernels = build_kernels()
    type_id = jax.ffi.pycapsule(ctypes.c_void_p.in_dll(kernels, "gain_type_id"))
    jax.ffi.register_ffi_type("gain", {"type_id": type_id}, platform="oneapi")
    for name in ("hard_tanh", "amplify"):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(kernels[name]), platform="oneapi")
    x = jnp.array([-2.0, 0.5, 3.0])

    print("called:", jax.ffi.ffi_call("hard_tanh", x)(x).tolist())

    with jaxe.execution_context() as context:
        context.insert("gain", ctypes.c_float(10))
        print("amplified:", jax.ffi.ffi_call("amplify", x)(x).tolist())

    jax.extend.xla.register_hlo_module_transformation(
        use_hard_tanh, name="hard", platforms="oneapi"
    )
    print("replaced:", jax.jit(lambda x: 2 * jnp.tanh(x) + 1)(x).tolist())


if __name__ == "__main__":
    main()
