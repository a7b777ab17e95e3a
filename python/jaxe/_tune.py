"""`python -m jaxe tune`: runs a script with tuning on, and exports what is known."""

import argparse
import ctypes
import os
import runpy
import sys
from pathlib import Path

import jax

from jaxe import _library


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--export", type=Path, metavar="FILE", help="write all results, for JAXE_TUNING_FILE")
    add("script", type=Path, nargs="?", help="a Python file that uses JAX")
    add("arguments", nargs=argparse.REMAINDER, help="for the script")


def usage_fault(options: argparse.Namespace) -> str | None:
    if not options.script and not options.export:
        return "name a script, a file to export to, or both"
    if options.script and not options.script.is_file():
        return f"there is no script {options.script}"
    if options.export and not options.export.resolve().parent.is_dir():
        return f"there is no folder {options.export.parent}"
    if options.export and options.export.exists() and not _holds_results(options.export):
        return f"{options.export} exists, and holds no results of tuning"
    return None


def _holds_results(path: Path) -> bool:
    return path.is_file() and b"jaxe tuning results" in path.read_bytes()[:100]


def _export(path: Path) -> None:
    # Results are by device, and a compilation says which is meant.
    jax.jit(abs)(jax.device_put(0, jax.local_devices(backend="oneapi")[0]))
    text = ctypes.c_char_p()
    _library.tuning_results(ctypes.byref(text))
    path.write_bytes(text.value or b"")
    print(f"jaxe: the results of tuning are in {path}", file=sys.stderr)


def run(options: argparse.Namespace) -> None:
    os.environ["JAXE_AUTOTUNE"] = "1"
    if not jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", "oneapi,cpu")
    # A program that JAX finds in its own cache never reaches the tuner.
    jax.config.update("jax_enable_compilation_cache", False)
    destination = options.export and options.export.resolve()  # the script may change folders
    try:
        if options.script:
            sys.argv = [str(options.script), *options.arguments]
            sys.path[0] = str(options.script.resolve().parent)
            runpy.run_path(str(options.script), run_name="__main__")
    finally:
        if destination:
            _export(destination)
