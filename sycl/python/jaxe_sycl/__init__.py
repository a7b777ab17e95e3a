"""oneMKL, oneDNN and SYCL queues for jaxe, which finds this package by itself."""

import importlib.metadata
from pathlib import Path

__all__ = ["compile_flags", "library_path", "prefix", "versions"]

_DISTRIBUTIONS = ("jaxe-sycl", "intel-sycl-rt", "mkl", "onednn")


def library_path() -> Path:
    """The library that jaxe loads, once a program needs it."""
    return Path(__file__).with_name("libjaxe_sycl.so")


def prefix() -> Path:
    """The folder whose `lib` and `include` hold the SYCL runtime."""
    # Intel's wheels install their files relative to PREFIX/lib/pythonX.Y/site-packages.
    packages = importlib.metadata.distribution("intel-sycl-rt").locate_file("")
    return Path(str(packages)).resolve().parents[2]


def versions() -> str:
    """Of this package and of the libraries behind it."""
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _DISTRIBUTIONS)


def compile_flags() -> list[str]:
    """What builds an FFI handler against the same SYCL runtime. They go after the source files."""
    root = prefix()
    return [
        "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING",
        f"-isystem{root / 'include'}",
        f"-L{root / 'lib'}",
        f"-Wl,-rpath,{root / 'lib'}",
        "-lsycl",
    ]
