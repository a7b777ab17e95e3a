import ctypes
import subprocess
from pathlib import Path

import jax
import pytest

import jaxe


class Handlers:
    """handlers.cc, built against the installed jaxlib's headers."""

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))

    def capsule(self, symbol):
        return jax.ffi.pycapsule(getattr(self.library, symbol))

    def counter(self, name):
        return ctypes.c_int.in_dll(self.library, name).value

    def register_type(self, name, platform):
        parts = {"type_id": f"{name}_id", "type_info": f"{name}_info"}
        registration = {
            part: jax.ffi.pycapsule(ctypes.c_void_p.in_dll(self.library, symbol))
            for part, symbol in parts.items()
        }
        jax.ffi.register_ffi_type(name, registration, platform=platform)

    def call(self, symbol, results, *, platform="oneapi", stages=(), **options):
        """`symbol` is the execute stage, and `symbol_STAGE` each other one."""
        bundle = {stage: self.capsule(f"{symbol}_{stage}") for stage in stages}
        handler = {**bundle, "execute": self.capsule(symbol)} if stages else self.capsule(symbol)
        jax.ffi.register_ffi_target(f"{symbol}_{platform}", handler, platform=platform)
        return jax.ffi.ffi_call(f"{symbol}_{platform}", results, **options)


@pytest.fixture(scope="session")
def handlers(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    includes = ["-isystem", jax.ffi.include_dir(), "-I", jaxe.include_dir()]
    source = Path(__file__).with_name("handlers.cc")
    subprocess.run(
        ["c++", "-std=c++17", "-shared", "-fPIC", *includes, source, "-o", path], check=True
    )
    built = Handlers(path)
    for name, platform in [("counter", "oneapi"), ("scale", "ONEAPI"), ("cpu_counter", "cpu")]:
        built.register_type(name, platform)
    return built
