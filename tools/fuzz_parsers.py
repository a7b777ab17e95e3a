"""Run libFuzzer on the readers of modules, attributes, executables, cache entries and handles."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from tools.fuzz.generator import generate

SEAL_BYTES = 68
HANDLE_BYTES = 64
ATTRIBUTES = b'{n = 3 : i32, s = "x", a = array<f32: 1.0, 2.0>, d = dense<[1, 2]> : tensor<2xi8>}'


def seeds() -> Iterator[bytes]:
    """Real inputs, each behind the number of its reader."""
    for seed in range(20):
        script: dict[str, Any] = {"__name__": "generated"}
        exec(generate(seed).source(), script)
        lowered = jax.jit(script["program"]).lower(*script["INPUTS"])
        module: Any = lowered.compiler_ir("hlo")
        yield b"\0" + module.as_serialized_hlo_module_proto()
        if seed < 4:
            executable: Any = lowered.compile().runtime_executable()
            sealed = executable.client.serialize_executable(executable)
            yield b"\2" + sealed[sealed.index(b"jaxe") + SEAL_BYTES :]
    yield b"\1" + ATTRIBUTES
    yield b"\3\x0a\x03key\x12\x04code"
    yield b"\4" + bytes(HANDLE_BYTES)


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.fuzz_parsers", description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with the program parsers_fuzzer")
    parser.add_argument("--seconds", type=int, default=300)
    options = parser.parse_args()
    corpus = options.build.resolve() / "corpus"
    if not corpus.exists():
        inputs = list(seeds())
        corpus.mkdir()
        for number, seed in enumerate(inputs):
            (corpus / f"seed_{number}").write_bytes(seed)
    limits = [f"-max_total_time={options.seconds}", "-max_len=16384", "-timeout=10"]
    environment = os.environ | {"VIRTUAL_ENV": sys.prefix}  # which holds the CPU runtime
    command = ["./parsers_fuzzer", *limits, "-print_funcs=0", str(corpus)]
    return subprocess.call(command, cwd=options.build, env=environment)


if __name__ == "__main__":
    sys.exit(main())
