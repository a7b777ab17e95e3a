"""Reads and edits StableHLO modules."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jax._src.interpreters import mlir
from jax._src.lib import _jax as jaxlib
from jax._src.lib.mlir import ir


@contextlib.contextmanager
def parsed_module(code: bytes | str) -> Iterator[Any]:
    """Of a portable artifact, or of text."""
    with mlir.make_ir_context() as context:
        if isinstance(code, str):
            yield ir.Module.parse(code)
        else:
            yield jaxlib.mlir.deserialize_portable_artifact(code, context)


def for_each_custom_call(module: Any, target: str, visit: Callable[[Any], None]) -> None:
    def check(operation: Any) -> Any:
        attributes = operation.attributes
        if "call_target_name" in attributes and attributes["call_target_name"].value == target:
            visit(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(check)


def replace_text_attribute(operation: Any, name: str, text: str) -> str | None:
    """Returns the text that it had."""
    attributes = operation.attributes
    old = attributes[name].value if name in attributes else None
    attributes[name] = ir.StringAttr.get(text)
    return old


class Port(NamedTuple):
    role: str  # "parameter" or "result"
    position: int
    rank: int
    attributes: dict[str, str]  # those that are strings


def ports_of(code: bytes) -> list[Port]:
    """The parameters and then the results of a serialised module's main function."""
    ports = []
    with parsed_module(code) as module:
        main: Any = ir.SymbolTable(module.operation)["main"]
        signature = ir.FunctionType(ir.TypeAttr(main.attributes["function_type"]).value)
        for role, value_types, key in [
            ("parameter", signature.inputs, "arg_attrs"),
            ("result", signature.results, "res_attrs"),
        ]:
            for position, value_type in enumerate(value_types):
                named = main.attributes[key][position] if key in main.attributes else ()
                strings = {a.name: a.attr.value for a in named if isinstance(a.attr, ir.StringAttr)}
                ports.append(Port(role, position, getattr(value_type, "rank", 0), strings))
    return ports
