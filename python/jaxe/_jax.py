"""Every use of JAX's private API, so that following a new JAX means changing this file alone."""

import contextlib
import functools
import inspect
import logging
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import version
from jax._src import (
    array,
    buffer_callback,
    callback,
    clusters,
    compilation_cache,
    compiler,
    config,
    core,
    dispatch,
    distributed,
    dlpack,
    effects,
    xla_bridge,
)
from jax._src.interpreters import mlir
from jax._src.lax import linalg
from jax._src.lib import _jax as jaxlib
from jax._src.lib import _xla, xla_client
from jax._src.lib.mlir import ir

PLATFORM = "oneapi"
_PRE_SCHEDULER = 0
EXECUTE_STAGE = buffer_callback.ExecutionStage.EXECUTE

logger = logging.getLogger("jaxe")

# JAX has no rule of these for our platform, or one that calls a kernel of Intel's own plugin. The
# first kind gets JAX's rule in plain operations, and the second its rule that calls LAPACK.
_PLAIN_PRIMITIVES = frozenset(
    {
        "cholesky_update",
        "lu_pivots_to_permutation",
        "select_and_gather_add",  # the rule for GPUs rounds float64 to float32
        "symmetric_product",
        "threefry2x32",
    }
)
_LAPACK_PRIMITIVES = frozenset(
    {
        "cholesky",
        "eig",
        "eigh",
        "geqp3",
        "geqrf",
        "hessenberg",
        "householder_product",
        "lu",
        "ormqr",
        "schur",
        "spsolve",
        "svd",
        "triangular_solve",
        "tridiagonal",
        "tridiagonal_solve",
    }
)


def _copy_function(function: Any, **new_globals: Any) -> Any:
    scope = {**function.__globals__, **new_globals} if new_globals else function.__globals__
    copy = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _intercept(function: Any, replacement: Callable[..., Any]) -> None:
    """Makes `function(...)` call `replacement(the old function, ...)`.

    The function object itself changes: JAX loads plugins late, when other modules already hold it.
    """

    def forward(*args: Any, _jaxe_replacement: Any, **kwargs: Any) -> Any:
        return _jaxe_replacement(*args, **kwargs)

    stock = function.__wrapped__ = _copy_function(function)
    function.__code__ = forward.__code__
    function.__kwdefaults__ = {"_jaxe_replacement": functools.partial(replacement, stock)}


def _client_options() -> dict[str, Any]:
    """Older versions pass `jax.distributed.initialize`'s `local_device_ids` to CUDA's alone."""
    chosen = xla_bridge.CUDA_VISIBLE_DEVICES.value
    if distributed.global_state.num_processes == 1 or chosen == "all":
        return {}
    return {"visible_devices": [int(number) for number in chosen.split(",")]}


def register_plugin(library_path: str, priority: int) -> None:
    xla_bridge._nonexperimental_plugins.add(PLATFORM)
    xla_bridge.register_plugin(
        PLATFORM, priority=priority, library_path=library_path, options=_client_options
    )
    if PLATFORM not in mlir._platforms_with_donation:
        mlir._platforms_with_donation.append(PLATFORM)
    for early in _early_transforms():
        if early["platforms_list"] == ["cpu", "tpu"]:  # what "all platforms" was without plugins
            early["platforms_list"].append(PLATFORM)


def add_cluster(methods: type) -> None:
    """`jax.distributed.initialize` will ask this one first, with the methods of a `ClusterEnv`."""
    type(methods.__name__, (methods, clusters.ClusterEnv), {})
    known = clusters.ClusterEnv._cluster_types
    known.insert(0, known.pop())


def before_distributed_shutdown(action: Callable[[], None]) -> None:
    def shutdown(stock: Callable[..., None], state: Any) -> None:
        if state.client is not None:
            action()
        stock(state)

    _intercept(distributed.State.shutdown, shutdown)


class _InOrder(effects.Effect):
    def __str__(self) -> str:
        return "Feed"


@functools.cache
def _ordered_call_primitive() -> Any:
    effect, primitive = _InOrder(), core.Primitive("jaxe_ordered_call")
    for kinds in (
        effects.control_flow_allowed_effects,
        effects.custom_derivatives_allowed_effects,
        effects.lowerable_effects,
        effects.ordered_effects,
        effects.shardable_ordered_effects,
    ):
        kinds.add_type(_InOrder)

    def result_types(*_: Any, results: Any, **__: Any) -> Any:
        return [core.ShapedArray(each.shape, each.dtype) for each in results], {effect}

    def lower(ctx: Any, *operands: Any, target: str, results: Any, number: int) -> Any:
        token = ctx.tokens_in.get(effect)
        arrays = [ir.RankedTensorType.get(x.shape, mlir.dtype_to_ir_type(x.dtype)) for x in results]
        token, *values = mlir.custom_call(
            target,
            result_types=[token.type, *arrays],
            operands=[token, *operands],
            backend_config={"number": mlir.i64_attr(number)},
            has_side_effect=True,
            api_version=4,
        ).results
        ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({effect: token})))
        return values

    def keep_token(stock: Callable[..., None], tokens: Any, eff: Any, token: Any) -> None:
        """A device keeps these programs in order itself, and a token would pass failures on."""
        if eff is effect:
            tokens.current_tokens.pop(eff, None)
        else:
            stock(tokens, eff, token)

    primitive.multiple_results = True
    primitive.def_impl(functools.partial(dispatch.apply_primitive, primitive))
    primitive.def_effectful_abstract_eval(result_types)
    mlir.register_lowering(primitive, lower, platform=PLATFORM)
    _intercept(dispatch.RuntimeTokenSet.set_token_result, keep_token)
    return primitive


def ordered_call(target: str, number: int, operands: Sequence[Any], results: Sequence[Any]) -> Any:
    """Calls an FFI target, in the order of all such calls. It gets and returns a token first."""
    xla_bridge.backends()  # our platform's name is unknown before
    primitive = _ordered_call_primitive()
    return primitive.bind(*operands, target=target, results=tuple(results), number=number)


def forget_effects() -> None:
    """Otherwise JAX waits at exit for programs with side effects, and reports their failure."""
    dispatch.runtime_tokens.clear()


def before_each_compile(action: Callable[[], None]) -> None:
    def compile_or_load(stock: Callable[..., Any], backend: Any, *args: Any, **kwargs: Any) -> Any:
        if backend._raw_platform == PLATFORM:
            action()
        return stock(backend, *args, **kwargs)

    _intercept(compiler.compile_or_get_cached, compile_or_load)


def live_clients() -> list[Any]:
    return list(xla_bridge._backends.values())


def is_ours(device: Any) -> bool:
    """Newer versions of JAX give our devices' `platform` as "gpu"."""
    return device.client._raw_platform == PLATFORM


def default_device() -> Any:
    chosen = config.default_device.value
    return (
        chosen if isinstance(chosen, jaxlib.Device) else xla_bridge.local_devices(None, chosen)[0]
    )


class _AsCuda:
    """A module context for rules that accept only the platforms that JAX knew at the time."""

    platforms = ("cuda",)

    def __init__(self, module_context: Any) -> None:
        self._module_context = module_context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module_context, name)


def _lower_as_on_gpu(stock: Callable[..., Any], ctx: Any, *args: Any, **kwargs: Any) -> Any:
    if tuple(ctx.module_context.platforms) == (PLATFORM,):
        ctx = ctx.replace(module_context=_AsCuda(ctx.module_context))
    return stock(ctx, *args, **kwargs)


def allow_compilation_cache() -> None:
    """JAX uses its persistent cache only on platforms that it lists, and ours is not listed."""
    is_cache_used = compilation_cache.is_cache_used
    listed: Any = types.SimpleNamespace(platform="gpu")
    compilation_cache.is_cache_used = lambda backend: is_cache_used(
        listed if backend.platform == PLATFORM else backend
    )


def install_lowering_rules() -> None:
    rules = mlir._platform_specific_lowerings[PLATFORM]
    for primitive in [p for p in rules if p.name in _PLAIN_PRIMITIVES]:
        del rules[primitive]

    def borrow(primitive: Any) -> None:
        if primitive.name in _LAPACK_PRIMITIVES:
            rules[primitive] = cpu_rules[primitive]

    def register(stock: Any, prim: Any, rule: Any, platform: Any = None, *a: Any, **k: Any) -> None:
        stock(prim, rule, platform, *a, **k)
        if platform == "cpu":
            borrow(prim)

    cpu_rules = mlir._platform_specific_lowerings["cpu"]
    for primitive in cpu_rules:
        borrow(primitive)
    _intercept(mlir.register_lowering, register)  # jax.experimental.sparse may be imported later
    _intercept(callback.emit_python_callback, _lower_as_on_gpu)
    _intercept(buffer_callback._buffer_callback_lowering, _lower_as_on_gpu)


def take_ffi_registrations(on_target: Callable[..., None], on_type: Callable[..., None]) -> None:
    """Receives what is registered for our platform, beginning with what has been waiting."""
    for platform in (PLATFORM, PLATFORM.upper()):
        waiting = [
            functools.partial(on_type, *entry)
            for entry in xla_client._custom_type_id.pop(platform, [])
        ] + [
            functools.partial(on_target, name, handler, platform, *rest)
            for name, handler, *rest in xla_client._custom_callback.pop(platform, [])
        ]
        xla_client.register_custom_type_handler(platform, on_type)
        xla_client.register_custom_call_handler(platform, on_target)
        for register in waiting:
            try:
                register()
            except (RuntimeError, TypeError) as error:  # its caller is long gone
                logger.warning("jaxe: an FFI registration failed: %s", error)


def watch_cpu_registrations(on_target: Callable[..., None], on_type: Callable[..., None]) -> None:
    """Is told of what is registered for XLA:CPU, which still gets it all."""
    host = xla_client.xla_platform_names["cpu"]

    def target(
        stock: Any,
        name: str,
        fn: Any,
        platform: str = "cpu",
        api_version: int = 0,
        *a: Any,
        **k: Any,
    ) -> None:
        stock(name, fn, platform, api_version, *a, **k)
        if platform in ("cpu", host):
            on_target(name, fn, api_version)

    def custom_type(stock: Any, type_name: str, type_id: Any, platform: str = "cpu") -> None:
        stock(type_name, type_id, platform)
        if platform in ("cpu", host):
            on_type(type_name, type_id)

    _intercept(xla_client.register_custom_call_target, target)
    _intercept(xla_client.register_custom_type, custom_type)
    for name, registration in xla_client._custom_type_id.get(host, []):
        on_type(name, registration)
    for name, handler, api_version, _ in xla_client._custom_callback.get(host, []):
        on_target(name, handler, api_version)


def intercept_dlpack(
    device: Callable[..., Any], export: Callable[..., Any], from_dlpack: Callable[..., Any]
) -> None:
    _intercept(array.ArrayImpl.__dlpack_device__, device)
    _intercept(array.ArrayImpl.__dlpack__, export)
    _intercept(dlpack.from_dlpack, from_dlpack)


def from_dlpack_on_our_platform(stock: Callable[..., Any], device_type: int) -> Callable[..., Any]:
    return _copy_function(stock, _DL_DEVICE_TO_PLATFORM={device_type: PLATFORM})


def stablehlo_to_hlo(code: bytes) -> bytes:
    computation = jaxlib.mlir.mlir_module_to_xla_computation(
        code, use_tuple_args=False, return_tuple=False
    )
    return computation.as_serialized_hlo_module_proto()


def _may_have_early_transforms() -> bool:
    """Newer versions of JAX load their plugins before they register a user's transform."""
    return "jax._src.xla_transform" in sys.modules and version.__version_info__ < (0, 11)


def _early_transforms() -> list[Mapping[str, Any]]:
    """Those that were registered before we were loaded. One for the CPU alone leaves no trace."""
    hooks = xla_bridge._backend_initialization_hooks if _may_have_early_transforms() else []
    return [
        inspect.getclosurevars(hook).nonlocals
        for hook in hooks
        if getattr(hook, "__module__", None) == "jax._src.xla_transform"
    ]


def register_first_cpu_transform(name: str, transform: Callable[[bytes], None]) -> bool:
    """Returns whether it is sure to run before all of the user's."""
    _xla.register_xla_transform(name, _PRE_SCHEDULER, transform)
    for early in _early_transforms():
        key = early["name"], early["stage_int"]
        if "cpu" in early["platforms_list"] and _xla.clear_xla_transform(*key):
            _xla.register_xla_transform(*key, early["callback"])
    return not _may_have_early_transforms()


@functools.cache
def _private_cpu_client() -> Any:
    return jaxlib.get_tfrt_cpu_client(asynchronous=False, num_devices=1)


def read_options(options_proto: bytes) -> tuple[int, list[Any]]:
    """The number of partitions, and the user's `compiler_options`."""
    options = xla_client.CompileOptions.ParseFromString(options_proto)
    return options.num_partitions, options.env_option_overrides


def options_for_two_partitions() -> bytes:
    options = xla_client.CompileOptions()
    options.num_partitions = 2
    options.executable_build_options.use_spmd_partitioning = True
    options.executable_build_options.use_shardy_partitioner = True
    return options.SerializeAsString()


def compile_on_cpu(
    module: Any, options_proto: bytes, overrides: Sequence[Any] = (), **debug_options: Any
) -> None:
    options = xla_client.CompileOptions.ParseFromString(options_proto)
    options.env_option_overrides = list(overrides)
    # Nothing is loaded, so one device can stand for all.
    grid = np.zeros((options.num_replicas, options.num_partitions), np.int32)
    options.device_assignment = xla_client.DeviceAssignment.create(grid)
    for name, value in debug_options.items():
        setattr(options.executable_build_options.debug_options, name, value)
    client = _private_cpu_client()
    devices = xla_client.DeviceList(tuple(client.devices()) * grid.size)
    client.compile_and_load(module, devices, options)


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


def _lower_if(applies: Callable[..., bool], primitive: Any, rule: Callable[..., Any]) -> None:
    """Uses `rule` where `applies(*operand types, **parameters)`, and elsewhere the rule so far."""
    ours = mlir._platform_specific_lowerings[PLATFORM].get(primitive)
    otherwise = (ours or mlir._lowerings[primitive]).rule

    def choose(ctx: Any, *args: Any, **params: Any) -> Any:
        return (rule if applies(*ctx.avals_in, **params) else otherwise)(ctx, *args, **params)

    mlir.register_lowering(primitive, choose, platform=PLATFORM)


def lower_generically_if(applies: Callable[..., bool], name: str) -> None:
    primitive = next(p for p in mlir._lowerings if p.name == name)
    _lower_if(applies, primitive, mlir._lowerings[primitive].rule)


def lower_as_function_if(applies: Callable[..., bool], primitive: Any, function: Any) -> None:
    _lower_if(
        applies, primitive, mlir.lower_fun(function, multiple_results=primitive.multiple_results)
    )


def lower_eigh_by_jacobi_if(applies: Callable[..., bool]) -> None:
    tpu_rule = mlir._platform_specific_lowerings["tpu"][linalg.eigh_p].rule

    def jacobi(ctx: Any, operand: Any, **params: Any) -> Any:
        return tpu_rule(ctx, operand, **params | {"algorithm": linalg.EighImplementation.JACOBI})

    _lower_if(applies, linalg.eigh_p, jacobi)
