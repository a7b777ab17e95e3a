"""Reads Pallas's primitives into a `Kernel`, and hooks their lowering when Pallas is imported."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax._src import core, source_info_util, state
from jax._src.interpreters import mlir

from jaxe._jax import PLATFORM
from jaxe._jax.patching import intercept, when_imported
from jaxe._pallas import grid
from jaxe._pallas.blocks import BlockShape


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from _equations(inner)


def _foreign_feature(equation: Any) -> str | None:
    params = equation.params
    if equation.primitive.name == "dma_start":
        device_id = params["tree"].unflatten(equation.invars)[-1]
        return None if device_id is None else "remote DMA"
    return None


def _refuse_other_hardware(jaxpr: Any, compiler_params: Any, mesh: Any) -> None:
    def refuse(feature: str, where: str) -> None:
        raise NotImplementedError(
            f"jaxe cannot compile the Pallas kernel {where}: {feature} belongs to other hardware"
        )

    kernel = jaxpr.debug_info.func_src_info
    homes = [type(each).__module__ for each in (compiler_params, mesh)]
    if any("mosaic_gpu" in home for home in homes):
        refuse("Mosaic GPU", kernel)
    if any(home.endswith("sc_core") for home in homes):
        refuse("SparseCore", kernel)
    for equation in _equations(jaxpr):
        if feature := _foreign_feature(equation):
            refuse(feature, f"{kernel}, at {source_info_util.summarize(equation.source_info)}")


def _axes_needed(index_map: Any, axes: int) -> int:
    """How many outer axes of the grid an index map may depend on."""
    jaxpr = getattr(index_map, "jaxpr", index_map)
    if any(each.primitive.name in {"program_id", "axis_index"} for each in _equations(jaxpr)):
        return axes
    used = {id(atom) for each in jaxpr.eqns for atom in each.invars} | set(map(id, jaxpr.outvars))
    return max((i + 1 for i in range(axes) if id(jaxpr.invars[i]) in used), default=0)


def _written_refs(jaxpr: Any) -> set[int]:
    """The numbers of the kernel's arguments. Effects name them by number or by variable."""
    kinds = state.WriteEffect, state.AccumEffect
    names = [
        getattr(each, "input", getattr(each, "input_index", None))
        for each in jaxpr.effects
        if isinstance(each, kinds)
    ]
    return {name if isinstance(name, int) else jaxpr.invars.index(name) for name in names}


def _compute(
    *args: Array, jaxpr: Any, grid_mapping: Any, input_output_aliases: Any, **_: Any
) -> list[Array]:
    from jax._src.pallas import core as pallas
    from jax._src.pallas import hlo_interpreter, primitives

    given = iter(args)
    sizes: list[Any] = [
        size if isinstance(size, int) else next(given) for size in grid_mapping.grid
    ]
    scalars = [next(given) for _ in range(grid_mapping.num_index_operands)]
    arrays = list(given)
    numbers = list(range(len(arrays)))
    sources = {output: source for source, output in input_output_aliases}
    for i, mapping in enumerate(grid_mapping.block_mappings_output):
        source = sources.get(i)
        if source is not None and source >= len(scalars):
            numbers.append(source - len(scalars))
            continue
        numbers.append(len(arrays))
        aval = mapping.array_aval
        arrays.append(jnp.zeros(aval.shape, aval.dtype) if source is None else scalars[source])
    body, consts, scratch = hlo_interpreter.kernel_to_hlo_jaxpr(jaxpr, (), grid_mapping)

    def at(position: grid.Position) -> Any:
        if grid_mapping.local_grid_env is not None:
            return pallas.grid_env(grid_mapping.local_grid_env(position, sizes))
        axes = [i for i in range(len(sizes)) if i not in grid_mapping.vmapped_dims]
        return pallas.grid_env(tuple(pallas.GridAxis(position[i], sizes[i]) for i in axes))

    def starts(mapping: Any, position: grid.Position) -> list[Any]:
        with at(position):
            found = mapping.compute_start_indices_interpret(position, *scalars)
        lows = [getattr(dim, "padding", (0, 0))[0] for dim in mapping.block_shape]
        return [start - low for start, low in zip(found, lows, strict=True)]

    def run_body(position: grid.Position, values: Sequence[Array]) -> list[Array]:
        with at(position):
            return core.eval_jaxpr(body, consts, *scalars, *values)[len(scalars) :]

    def operand(number: int, mapping: Any) -> grid.Operand:
        dims = mapping.block_shape
        shape = BlockShape(
            sizes=tuple(getattr(dim, "block_size", 1) for dim in dims),
            squeezed=tuple(i for i, dim in enumerate(dims) if isinstance(dim, pallas.Squeezed)),
            is_aligned=tuple(isinstance(dim, pallas.Blocked | pallas.Squeezed) for dim in dims),
        )
        depth = _axes_needed(mapping.index_map_jaxpr, len(sizes))
        is_written = len(scalars) + number in written
        return grid.Operand(numbers[number], shape, partial(starts, mapping), depth, is_written)

    written = _written_refs(jaxpr)
    operands = [operand(*each) for each in enumerate(grid_mapping.block_mappings)]
    results = grid.run(
        grid.Kernel(sizes, operands, run_body),
        arrays,
        [primitives.uninitialized_value(each.shape, each.dtype) for each in scratch],
    )
    return [results[number] for number in numbers[grid_mapping.num_inputs :]]


def _is_for_us(ctx: Any) -> bool:
    return tuple(ctx.platforms or ctx.module_context.platforms) == (PLATFORM,)


def _lower_call(stock: Callable[..., Any], ctx: Any, *args: Any, **params: Any) -> Any:
    if params["interpret"] or not _is_for_us(ctx):
        return stock(ctx, *args, **params)
    _refuse_other_hardware(params["jaxpr"], params["compiler_params"], params["mesh"])
    name = params["name"] or params["jaxpr"].debug_info.func_name

    def compute(*arrays: Array) -> list[Array]:
        with source_info_util.extend_name_stack(name):
            return _compute(*arrays, **params)

    return mlir.lower_fun(compute, multiple_results=True)(ctx, *args)


def _hook_call(module: ModuleType) -> None:
    intercept(module._pallas_call_lowering, _lower_call)


def _hook_kernel(module: ModuleType) -> None:
    """`pl.kernel` has a way to `pallas_call` for the platforms that it knows."""

    def lower(ctx: Any, *args: Any, **params: Any) -> Any:
        for jaxpr, mesh in zip(params["jaxprs"], params["meshes"], strict=True):
            if not params["interpret"]:
                _refuse_other_hardware(jaxpr, params["compiler_params"], mesh)
        return module._mpmd_map_fallback_lowering(ctx, *args, **params)

    mlir.register_lowering(module.mpmd_map_p, lower, platform=PLATFORM)


def _pose_as_tpu(module: ModuleType) -> None:
    """Pipelines ask which TPU they are on, to choose their tiles. The answer is one of one core."""

    class Registry(dict[str, Any]):
        def __contains__(self, kind: object) -> bool:
            device = jax.devices()[0]
            is_ours = PLATFORM in device.client.platform_version and kind == device.device_kind
            return is_ours or super().__contains__(kind)

        def __missing__(self, _: str) -> Any:
            return partial(module.get_tpu_info_for_chip, module.ChipVersion.TPU_V5E, 1)

    if hasattr(module, "registry"):
        module.registry = Registry(module.registry)  # type: ignore[attr-defined]


def install() -> None:
    when_imported("jax._src.pallas.pallas_call", _hook_call)
    when_imported("jax._src.pallas.mpmd", _hook_kernel)
    for home in ("jax._src.tpu_info", "jax._src.pallas.mosaic.tpu_info"):
        when_imported(home, _pose_as_tpu)
