"""Borrows XLA's SPMD partitioner from the user's jaxlib.

jaxlib offers it only as a part of XLA:CPU's compiler. So that compiler is started with its other
passes turned off, and a transform takes the partitioned module from it and stops it there.
"""

import contextlib
import functools
import itertools
import re
import tempfile
from pathlib import Path
from typing import Any

import jax

from jaxe._jax import modules, xla

_TRANSFORMS_PASS = "apply-xla-transforms"
_WANTED_PASSES = {
    "async-collective-custom-call-rewriter",
    "async-collective-replacer",
    "flatten-call-graph",
    "call-inliner",
    "zero_sized_hlo_elimination",
    "conditional-canonicalizer",
    "sharding-propagation",
    "shardy-xla",
    "spmd-partitioning",
    "control-dep-rewriter",
    "cse",
    "dce",
    "tuple-simplifier",
}
# A module's name is all by which the transform can tell it from the user's programs for the CPU.
_MARK = "jaxe_partitioning_"
_PLACEMENT = "annotate_device_placement"
_FIRST_TAG = b"\x0a"  # of field 1, when it holds bytes

_serial_numbers = itertools.count()
_taken: dict[bytes, bytes] = {}


class _Stop(Exception):
    """Ends XLA:CPU's compilation."""


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _first_field(message: bytes) -> slice:
    """Where field 1 is: the name in an HloModuleProto, and the module in an HloProto."""
    if not message.startswith(_FIRST_TAG):
        return slice(0, 0)
    start = next(index for index in range(1, len(message)) if message[index] < 128) + 1
    size = sum((byte & 127) << 7 * place for place, byte in enumerate(message[1:start]))
    return slice(start, start + size)


def _renamed(module: bytes, name: bytes) -> bytes:
    return _FIRST_TAG + _varint(len(name)) + name + module[_first_field(module).stop :]


def _take(module: bytes) -> None:
    name = module[_first_field(module)]
    if name.startswith(_MARK.encode()):
        _taken[name] = module
        raise _Stop


@functools.cache
def install() -> bool:
    """Registers the transform, once. Returns whether it is sure to be the first."""
    return xla.register_first_cpu_transform("jaxe_partitioner", _take)


def _rename_placement(call: Any) -> None:
    """The partitioner knows how to shard a move between memories only by these names."""
    kind = call.attributes["mhlo.frontend_attributes"]["_xla_buffer_placement"].value
    target = "MoveToDevice" if kind == "device" else "MoveToHost"
    modules.replace_text_attribute(call, "call_target_name", target)


def _run_passes(module: Any, mark: str, options: bytes, **settings: Any) -> bytes:
    try:
        xla.compile_on_cpu(module, options, **settings)
    except RuntimeError:
        if mark.encode() not in _taken:
            raise
    return _taken.pop(mark.encode())


def _compile_nothing(**settings: Any) -> None:
    mark = f"{_MARK}{next(_serial_numbers)}"
    with modules.parsed_module(f"module @{mark} {{ func.func @main() {{ return }} }}") as module:
        _run_passes(module, mark, xla.options_for_two_partitions(), **settings)


def check_compiler_options(overrides: list[Any]) -> None:
    """None of XLA's options has an effect on jaxe, but a wrong one is the same error."""
    with contextlib.suppress(KeyError):  # they may turn the transform off
        _compile_nothing(overrides=overrides)


@functools.cache
def _unwanted_passes() -> str:
    """This jaxlib's other passes, from the names of the dumps of an empty program.

    The wanted ones cannot be listed instead: some versions number each run of the transforms.
    """
    with tempfile.TemporaryDirectory(prefix="jaxe-") as folder:
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # a user's transform may refuse it
            _compile_nothing(xla_dump_to=folder, xla_dump_hlo_pass_re=".+")
        files = " ".join(path.name for path in Path(folder).iterdir())
    names = set(re.findall(r"\.before_([^.]+)\.txt", files))
    transforms = {name for name in names if name.startswith(_TRANSFORMS_PASS)}
    if not transforms or "spmd-partitioning" not in names:
        raise NotImplementedError("jaxe cannot borrow the partitioner of this version of jaxlib")
    names -= _WANTED_PASSES | transforms
    return ",".join(names | {name.replace("_", " ") for name in names})  # file names have no spaces


def _run_passes_and_read_dump(
    module: Any, mark: str, options: bytes, **debug_options: Any
) -> bytes:
    """For when a user's transform for the CPU may change the module before ours sees it."""
    with tempfile.TemporaryDirectory(prefix="jaxe-") as folder:
        failure = None
        try:
            _run_passes(
                module,
                mark,
                options,
                xla_dump_to=folder,
                xla_dump_hlo_as_proto=True,
                xla_dump_hlo_pass_re=_TRANSFORMS_PASS,
                **debug_options,
            )
        except RuntimeError as error:
            failure = error
        for path in Path(folder).glob(f"*before_{_TRANSFORMS_PASS}*.pb"):
            dump = path.read_bytes()
            return dump[_first_field(dump)]
        raise failure or RuntimeError(f"XLA has written no module to {folder}")


def partition(code: bytes, options: bytes) -> bytes:
    """One device's part of a StableHLO module, as an HloModuleProto."""
    mark = f"{_MARK}{next(_serial_numbers)}"
    with modules.parsed_module(code) as module:
        name = modules.replace_text_attribute(module.operation, "sym_name", mark) or "main"
        if _PLACEMENT.encode() in code:
            modules.for_each_custom_call(module, _PLACEMENT, _rename_placement)
        run = _run_passes if install() else _run_passes_and_read_dump
        return _renamed(
            run(module, mark, options, xla_disable_hlo_passes=_unwanted_passes()), name.encode()
        )
