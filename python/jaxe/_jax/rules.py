"""Which of JAX's lowering rules our platform uses."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jax import export
from jax._src import buffer_callback, callback, config
from jax._src.export import _export
from jax._src.interpreters import mlir
from jax._src.lax import lax, linalg
from jax._src.lax.control_flow import conditionals

from jaxe._jax import PLATFORM
from jaxe._jax.patching import intercept

ragged_dot_p = lax.ragged_dot_general_p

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


class _AsPlatform:
    """A module context for rules that accept only the platforms that they know."""

    def __init__(self, module_context: Any, platform: str) -> None:
        self._module_context = module_context
        self.platforms = tuple(platform if p == PLATFORM else p for p in module_context.platforms)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module_context, name)


def _lower_as_on_gpu(stock: Callable[..., Any], ctx: Any, *args: Any, **kwargs: Any) -> Any:
    if tuple(ctx.module_context.platforms) == (PLATFORM,):
        ctx = ctx.replace(module_context=_AsPlatform(ctx.module_context, "cuda"))
    return stock(ctx, *args, **kwargs)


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
    intercept(mlir.register_lowering, register)  # jax.experimental.sparse may be imported later
    intercept(callback.emit_python_callback, _lower_as_on_gpu)
    intercept(buffer_callback._buffer_callback_lowering, _lower_as_on_gpu)


class _RulesOrTheCpus(dict[Any, Any]):
    """A primitive with neither a rule for our platform nor a generic one gets that for the CPU."""

    def __contains__(self, primitive: object) -> bool:
        return super().__contains__(primitive) or (
            primitive not in mlir._lowerings
            and primitive in mlir._platform_specific_lowerings["cpu"]
        )

    def __missing__(self, primitive: Any) -> Any:
        return mlir._platform_specific_lowerings["cpu"][primitive]

    def get(self, primitive: Any, default: Any = None, /) -> Any:
        return self[primitive] if primitive in self else default  # noqa: SIM401


def _with_ours_beside_the_cpu(branches: Any) -> Any:
    """The platforms of each branch of a `platform_dependent`, where None is the default."""
    if not branches or any(each is None or PLATFORM in each for each in branches):
        return branches
    return tuple((*each, PLATFORM) if "cpu" in each else each for each in branches)


def fall_back_on_code_for_the_cpu() -> None:
    """Where JAX would refuse our platform. Such code is plain HLO, or calls host handlers."""

    def choose_branch(key: str, stock: Callable[..., Any], *args: Any, **params: Any) -> Any:
        if key in params:
            params[key] = _with_ours_beside_the_cpu(params[key])
        return stock(*args, **params)

    def call_exported(stock: Callable[..., Any], ctx: Any, *args: Any, exported: Any) -> Any:
        is_unchecked = export.DisabledSafetyCheck.platform() in exported.disabled_safety_checks
        if PLATFORM not in exported.platforms and "cpu" in exported.platforms and not is_unchecked:
            ctx = ctx.replace(module_context=_AsPlatform(ctx.module_context, "cpu"))
        return stock(ctx, *args, exported=exported)

    tables = mlir._platform_specific_lowerings
    tables[PLATFORM] = _RulesOrTheCpus(tables[PLATFORM])
    intercept(conditionals._platform_index_lowering, partial(choose_branch, "platforms"))
    intercept(conditionals._cond_lowering, partial(choose_branch, "branches_platforms"))
    intercept(_export._call_exported_lowering, call_exported)


def _lower_if(applies: Callable[..., bool], primitive: Any, rule: Callable[..., Any]) -> None:
    """Uses `rule` where `applies(*operand types, **parameters)`, and elsewhere the rule so far."""
    ours = mlir._platform_specific_lowerings[PLATFORM].get(primitive)
    otherwise = (ours or mlir._lowerings[primitive]).rule

    def choose(ctx: Any, *args: Any, **params: Any) -> Any:
        return (rule if applies(*ctx.avals_in, **params) else otherwise)(ctx, *args, **params)

    mlir.register_lowering(primitive, choose, platform=PLATFORM)


def lower_as_function_if(applies: Callable[..., bool], primitive: Any, function: Any) -> None:
    def unchecked(*args: Any, **params: Any) -> Any:
        """The checks that a user has asked of jax.numpy are for the user's own arithmetic."""
        with (
            config.error_checking_behavior_nan("ignore"),
            config.error_checking_behavior_divide("ignore"),
            config.error_checking_behavior_oob("ignore"),
            config.numpy_dtype_promotion("standard"),
            config.numpy_rank_promotion("allow"),
        ):
            return function(*args, **params)

    rule = mlir.lower_fun(unchecked, multiple_results=primitive.multiple_results)
    _lower_if(applies, primitive, rule)


def lower_eigh_by_jacobi_if(applies: Callable[..., bool]) -> None:
    tpu_rule = mlir._platform_specific_lowerings["tpu"][linalg.eigh_p].rule
    _lower_if(applies, linalg.eigh_p, tpu_rule)
