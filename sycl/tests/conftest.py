"""Sends every op that the libraries can take to them, whatever its size."""

import os
import subprocess
from pathlib import Path

import jax
import pytest

import jaxe
import jaxe_sycl
import tests.python.conftest  # noqa: F401  selects the backend and a cache of its own

os.environ["JAXE_LIBRARIES"] = "all"


@pytest.fixture(scope="session")
def handlers(tmp_path_factory):
    """The path of handlers.cc, built as docs/extending.md says."""
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    source = Path(__file__).with_name("handlers.cc")
    includes = ["-isystem", jax.ffi.include_dir(), "-I", jaxe.include_dir()]
    command = ["c++", "-std=c++17", "-shared", "-fPIC", *includes, source, "-o", path]
    subprocess.run([*command, *jaxe_sycl.compile_flags()], check=True)
    return path
