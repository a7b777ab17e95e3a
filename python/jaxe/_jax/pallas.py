"""Reads Pallas's primitives into a `Kernel`, and hooks their lowering when Pallas is imported."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax._src import core, source_info_util
from jax._src.interpreters import mlir

from jaxe._jax import PLATFORM, pallas_refs
from jaxe._jax import pallas_facts as facts
from jaxe._jax.patching import intercept, when_imported
from jaxe._pallas import grid
from jaxe._pallas.blocks import BlockShape
from jaxe._pallas.kernel import Axes, Kernel, Operand, Position


def _foreign_feature(equation: Any) -> str | None:
    params = equation.params
    if equation.primitive.name == "dma_start":
        device_id = params["tree"].unflatten(equation.invars)[-1]
        return None if device_id is None else "remote DMA"
    if equation.primitive.name in ("prng_seed", "prng_random_bits"):
        return "the TPU's random generator, unlike jax.random,"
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
    for equation in facts.equations(jaxpr):
        if feature := _foreign_feature(equation):
            refuse(feature, f"{kernel}, at {source_info_util.summarize(equation.source_info)}")


def _declared_parallel(compiler_params: Any, axes: Sequence[int]) -> set[int]:
    semantics = getattr(compiler_params, "dimension_semantics", None) or ()
    pairs = zip(axes, semantics, strict=False)
    return {axis for axis, kind in pairs if str(kind).lower().endswith("parallel")}


def _compute(
    *args: Array,
    jaxpr: Any,
    grid_mapping: Any,
    input_output_aliases: Any,
    compiler_params: Any,
    is_manual: bool,
    **_: Any,
) -> list[Array]:
    from jax._src.pallas import core as pallas
    from jax._src.pallas import hlo_interpreter, primitives

    given = iter(args)
    sizes: list[Any] = [
        size if isinstance(size, int) else next(given) for size in grid_mapping.grid
    ]
    scalars = [next(given) for _ in range(grid_mapping.num_index_operands)]
    inputs = list(given)
    numbers = list(range(len(inputs)))
    sources = {output: source for source, output in input_output_aliases}
    # An aliased scalar changes only as an output.
    tables = [source for source in sources.values() if source < len(scalars)]
    first_table = len(inputs)
    inputs += [scalars[source] for source in tables]
    outputs: list[jax.ShapeDtypeStruct] = []
    for i, mapping in enumerate(grid_mapping.block_mappings_output):
        if i not in sources:
            numbers.append(len(inputs) + len(outputs))
            outputs.append(jax.ShapeDtypeStruct(mapping.array_aval.shape, mapping.array_aval.dtype))
        elif sources[i] in tables:
            numbers.append(first_table + tables.index(sources[i]))
        else:
            numbers.append(sources[i] - len(scalars))
    body, consts, scratch = hlo_interpreter.kernel_to_hlo_jaxpr(jaxpr, (), grid_mapping)
    own_axes = [i for i in range(len(sizes)) if i not in grid_mapping.vmapped_dims]

    def at(position: Position) -> Any:
        if grid_mapping.local_grid_env is not None:
            return pallas.grid_env(grid_mapping.local_grid_env(position, sizes))
        return pallas.grid_env(tuple(pallas.GridAxis(position[i], sizes[i]) for i in own_axes))

    def starts(mapping: Any, position: Position) -> list[Any]:
        with at(position):
            found = mapping.compute_start_indices_interpret(position, *scalars)
        lows = [getattr(dim, "padding", (0, 0))[0] for dim in mapping.block_shape]
        return [start - low for start, low in zip(found, lows, strict=True)]

    def run_body(position: Position, values: Sequence[Array]) -> list[Array]:
        with at(position):
            return core.eval_jaxpr(body, consts, *scalars, *values)[len(scalars) :]

    def operand(number: int, mapping: Any) -> Operand:
        dims = mapping.block_shape
        shape = BlockShape(
            sizes=tuple(getattr(dim, "block_size", 1) for dim in dims),
            squeezed=tuple(i for i, dim in enumerate(dims) if isinstance(dim, pallas.Squeezed)),
            is_aligned=tuple(isinstance(dim, pallas.Blocked | pallas.Squeezed) for dim in dims),
        )
        block_starts = partial(starts, mapping)
        known_starts, axes = facts.study_starts(block_starts, sizes)
        return Operand(
            array=numbers[number],
            extents=mapping.array_aval.shape,
            shape=shape,
            starts=block_starts,
            known_starts=known_starts,
            axes=axes,
            is_used=len(scalars) + number in used,
            is_written=len(scalars) + number in written,
        )

    def unset(aval: Any) -> Array:
        if jnp.issubdtype(aval.dtype, jnp.complexfloating):
            return jnp.zeros(aval.shape, aval.dtype)
        return primitives.uninitialized_value(aval.shape, aval.dtype)

    def resets_scratch(first_along: Axes) -> bool:
        if grid_mapping.local_grid_env is not None:
            return not scratch
        ids = frozenset(i for i, axis in enumerate(own_axes) if axis in first_along)
        return facts.resets_scratch(jaxpr, len(scratch), ids)

    used, written = facts.used_refs(jaxpr), facts.written_refs(jaxpr)
    declared = _declared_parallel(compiler_params, own_axes).union(grid_mapping.vmapped_dims)
    kernel = Kernel(
        grid=sizes,
        operands=[operand(*each) for each in enumerate(grid_mapping.block_mappings)],
        body=run_body,
        new_scratch=lambda: list(map(unset, scratch)),
        resets_scratch=resets_scratch,
        declared_parallel=frozenset(declared),
        is_manual=is_manual,
        must_keep_order=facts.has_outside_effects(jaxpr),
        is_light=facts.is_light(jaxpr),
    )
    results = grid.run(kernel, inputs, outputs)
    return [results[number] for number in numbers[grid_mapping.num_inputs :]]


def _is_for_us(ctx: Any) -> bool:
    return tuple(ctx.platforms or ctx.module_context.platforms) == (PLATFORM,)


def _is_manual(ctx: Any) -> bool:
    """Whether a `shard_map` has taken all axes of the mesh from the partitioner."""
    context = ctx.module_context.axis_context
    mesh = getattr(context, "mesh", None)
    return mesh is not None and all(
        size == 1 or axis in context.manual_axes for axis, size in mesh.shape.items()
    )


def _lower_call(stock: Callable[..., Any], ctx: Any, *args: Any, **params: Any) -> Any:
    if params["interpret"] or not _is_for_us(ctx):
        return stock(ctx, *args, **params)
    _refuse_other_hardware(params["jaxpr"], params["compiler_params"], params["mesh"])
    name = params["name"] or params["jaxpr"].debug_info.func_name

    def compute(*arrays: Array) -> list[Array]:
        with source_info_util.extend_name_stack(name):
            return _compute(*arrays, is_manual=_is_manual(ctx), **params)

    with pallas_refs.guarded(params["jaxpr"]):
        return mlir.lower_fun(compute, multiple_results=True)(ctx, *args)


def _hook_call(module: ModuleType) -> None:
    from jax._src.state import discharge

    intercept(module._pallas_call_lowering, _lower_call)
    pallas_refs.hook_discharge(discharge)


def _ignore_hints(module: ModuleType) -> None:
    for name in ("delay_p", "trace_value_p"):
        if primitive := getattr(module, name, None):
            mlir.register_lowering(primitive, lambda *_, **__: [], platform=PLATFORM)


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
    for home in ("jax._src.pallas.primitives", "jax._src.pallas.mosaic.primitives"):
        when_imported(home, _ignore_hints)
    for home in ("jax._src.tpu_info", "jax._src.pallas.mosaic.tpu_info"):
        when_imported(home, _pose_as_tpu)
