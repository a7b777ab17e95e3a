"""A primitive for FFI calls that keep their order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import (
    core,
    dispatch,
    effects,
    xla_bridge,
)
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir

from jaxe._jax import PLATFORM
from jaxe._jax.patching import intercept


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
    intercept(dispatch.RuntimeTokenSet.set_token_result, keep_token)
    return primitive


def ordered_call(target: str, number: int, operands: Sequence[Any], results: Sequence[Any]) -> Any:
    """Calls an FFI target, in the order of all such calls. It gets and returns a token first."""
    xla_bridge.backends()  # our platform's name is unknown before
    primitive = _ordered_call_primitive()
    return primitive.bind(*operands, target=target, results=tuple(results), number=number)
