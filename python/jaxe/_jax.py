"""Every use of JAX's private API, so that following a new JAX means changing this file alone."""

from typing import NamedTuple

from jax._src import xla_bridge
from jax._src.interpreters import mlir
from jax._src.lib import _jax as jaxlib
from jax._src.lib.mlir import ir

PLATFORM = "oneapi"

# JAX lowers these, for our platform, to kernels that only Intel's plugin has.
_VENDOR_KERNELS = frozenset(
    {
        "cholesky",
        "cholesky_update",
        "eig",
        "eigh",
        "geqp3",
        "geqrf",
        "householder_product",
        "lu",
        "lu_pivots_to_permutation",
        "ormqr",
        "svd",
        "symmetric_product",
        "threefry2x32",
        "tridiagonal",
        "tridiagonal_solve",
    }
)


def register_plugin(library_path: str, priority: int) -> None:
    xla_bridge._nonexperimental_plugins.add(PLATFORM)
    xla_bridge.register_plugin(PLATFORM, priority=priority, library_path=library_path, options={})
    if PLATFORM not in mlir._platforms_with_donation:
        mlir._platforms_with_donation.append(PLATFORM)


def install_lowering_rules() -> None:
    rules = mlir._platform_specific_lowerings[PLATFORM]
    for primitive in [p for p in rules if p.name in _VENDOR_KERNELS]:
        del rules[primitive]


def stablehlo_to_hlo(code: bytes) -> bytes:
    computation = jaxlib.mlir.mlir_module_to_xla_computation(
        code, use_tuple_args=False, return_tuple=False
    )
    return computation.as_serialized_hlo_module_proto()


class Port(NamedTuple):
    role: str  # "parameter" or "result"
    position: int
    rank: int
    attributes: dict[str, str]  # those that are strings


def ports_of(code: bytes) -> list[Port]:
    """The parameters and then the results of a serialised module's main function."""
    ports = []
    with mlir.make_ir_context() as context:
        module = jaxlib.mlir.deserialize_portable_artifact(code, context)
        main = ir.SymbolTable(module.operation)["main"]
        signature = ir.FunctionType(ir.TypeAttr(main.attributes["function_type"]).value)
        for role, types, key in [
            ("parameter", signature.inputs, "arg_attrs"),
            ("result", signature.results, "res_attrs"),
        ]:
            for position, value_type in enumerate(types):
                named = main.attributes[key][position] if key in main.attributes else ()
                strings = {a.name: a.attr.value for a in named if isinstance(a.attr, ir.StringAttr)}
                ports.append(Port(role, position, getattr(value_type, "rank", 0), strings))
    return ports
