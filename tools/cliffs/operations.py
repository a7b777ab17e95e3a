"""The steps of the programs.

Each gives floats that depend continuously on its inexact operands, so that no rounding error
grows into a wrong value. Sides are read from the operands, which lets a sweep change them. The
limits on work keep XLA:CPU's runs to some milliseconds.
"""

import math
from collections.abc import Callable

from tools.cliffs.builder import MAX_ELEMENTS, Builder
from tools.cliffs.program import Array
from tools.fuzz.builder import Shape, require

Operation = Callable[[Builder, Array], Array]

MAX_PRODUCTS = 3e8
MAX_CONVOLUTION_PRODUCTS = 6e7
MAX_SORTED = 1e5
MAX_SCATTERED = 1e6
MAX_FLOAT16_TERMS = 1025  # a longer sum may overflow
MAX_TRIPS = 1025


def _with(shape: Shape, axis: int, *sides: int) -> Shape:
    return (*shape[:axis], *sides, *shape[axis + 1 :])


def _at(axis: int, index: object) -> str:
    return f"[{':, ' * axis}{index}]"


def _broadcast(b: Builder, x: Array) -> Shape:
    return tuple(side if b.chance(0.6) else 1 for side in x.shape)


def _room(b: Builder, x: Array, axis: int) -> float:
    """How long the axis may grow."""
    return MAX_ELEMENTS / b.repeats / (x.size / x.shape[axis])


def _may_sum(b: Builder, terms: int) -> bool:
    return b.dtype != "float16" or terms <= MAX_FLOAT16_TERMS


def unary(b: Builder, x: Array) -> Array:
    smooth = [f"jax.nn.{name}({x})" for name in ("gelu", "silu", "sigmoid", "softplus", "elu")]
    smooth += [f"jnp.tanh({x})", f"jnp.sin({x})", f"jnp.exp(-{x} * {x})", f"jnp.log1p({x} ** 2)"]
    smooth += [f"jnp.sqrt(1 + {x} ** 2)", f"{x} / (1 + jnp.abs({x}))", f"lax.erf({x})"]
    bent = [f"jax.nn.relu({x})", f"jnp.abs({x})", f"jnp.clip({x}, -1, 1)"]
    bent += [f"jnp.where({x} > 0, {x}, 0.125 * {x})"]
    return b.apply(b.pick(*smooth, *bent * 2 * b.may_bend(x)))


def binary(b: Builder, x: Array) -> Array:
    y = b.floats(_broadcast(b, x))
    forms = [f"{x} + {y}", f"{x} * {y}", f"{x} - 0.5 * {y}", f"{x} / (1 + {y} ** 2)"]
    return b.apply(b.pick(*forms, *[f"jnp.maximum({x}, {y})"] * b.may_bend(x)))


def where(b: Builder, x: Array) -> Array:
    if x.rank > 1 and b.chance(0.25):
        return b.apply(f"jnp.{b.pick('tril', 'triu')}({x})", moves=True)
    other = b.floats(_broadcast(b, x)) if b.chance(0.5) else 0
    return b.apply(f"jnp.where({b.mask(_broadcast(b, x))}, {x}, {other})", moves=True)


def reduction(b: Builder, x: Array) -> Array:
    axes = b.axes(x)
    names = ["jnp.mean", "jnp.var", "jax.nn.logsumexp"]
    names += ["jnp.sum"] * 3 * _may_sum(b, math.prod(x.shape[axis] for axis in axes))
    name = b.pick(*names, *["jnp.max", "jnp.min"] * b.may_bend(x))
    if b.chance(0.3):
        return b.apply(f"{x} - 0.5 * {name}({x}, {axes}, keepdims=True)")
    return b.apply(f"{name}({x}, {axes})")


def argmax(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 2)
    require(b.may_bend(x))
    # Reading `x` itself at the index gives the same value whichever way a near tie goes.
    source = b.floats(x.shape) if b.is_exact(x) else x
    index = f"jnp.{b.pick('argmax', 'argmin')}({x}, {axis}, keepdims=True)"
    return b.apply(f"jnp.take_along_axis({source}, {index}, {axis})", moves=True)


def normalization(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 3)
    mean = f"{axis}, keepdims=True"
    return b.apply(
        b.pick(
            *[f"jax.nn.softmax({x}, {axis})"] * 2,
            f"jax.nn.log_softmax({x}, {axis})",
            f"({x} - {x}.mean({mean})) * lax.rsqrt({x}.var({mean}) + 0.01)",
            f"{x} * lax.rsqrt(jnp.mean({x} ** 2, {mean}) + 0.01)",
            f"{x} / jnp.sqrt(jnp.sum({x} ** 2, {mean}) + 0.01)",
        )
    )


def matmul(b: Builder, x: Array) -> Array:
    require(x.rank)
    depth = x.shape[-1]
    if b.chance(0.2):
        return b.apply(f"{x} @ {b.floats((depth,), depth)}")
    most = min(MAX_PRODUCTS / x.size / b.repeats, _room(b, x, x.rank - 1), MAX_ELEMENTS / depth)
    width = depth if depth <= most and b.chance(0.3) else b.side(most)
    if b.chance(0.3):
        return b.apply(f"{x} @ {b.floats((width, depth), depth)}.T")
    return b.apply(f"{x} @ {b.floats((depth, width), depth)}")


def einsum(b: Builder, x: Array) -> Array:
    summed = b.axes(x)
    terms = math.prod(x.shape[axis] for axis in summed)
    batch = [axis for axis in range(x.rank) if axis not in summed and b.chance(0.5)]
    sides = dict(zip("abcde", x.shape, strict=False))
    left = list(sides)
    right = [left[axis] for axis in (*batch, *summed)]
    result = [name for axis, name in enumerate(left) if axis not in summed]
    if b.chance(0.8):
        largest = max(x.size / terms, math.prod(sides[name] for name in right))
        sides["n"] = b.side(min(MAX_PRODUCTS / x.size, MAX_ELEMENTS / largest) / b.repeats)
        right.append("n")
        result.append("n")
    for names in (right, result):
        if b.chance(0.4):
            b.random.shuffle(names)
    y = b.floats(tuple(sides[name] for name in right), terms)
    return b.apply(f"jnp.einsum('{''.join(left)},{''.join(right)}->{''.join(result)}', {x}, {y})")


def convolution(b: Builder, x: Array) -> Array:
    if x.rank < 3:
        require(x.rank == 1 and x.size > 64)
        taps = b.side(min(65, MAX_CONVOLUTION_PRODUCTS / 4 / x.size / b.repeats), 2)
        return b.apply(f"jnp.convolve({x}, {b.floats((taps,), taps)}, {b.pick('same', 'valid')!r})")
    require(x.rank < 5)
    space = "HW"[: x.rank - 2]
    layout = b.pick(f"N{space}C", f"N{space}C", f"NC{space}")
    channels = x.shape[layout.index("C")]
    window = (b.random.choice([1, 2, 3, 3, 3, 4, 5, 7]),) * len(space)
    require(channels <= 257 and all(x.shape[layout.index(n)] >= max(window[0], 4) for n in space))
    strides = (b.random.choice([1, 1, 1, 2, 2, window[0]]),) * len(space)
    options = f"dimension_numbers={(layout, f'{space}IO', layout)}"
    taps = math.prod(window)
    if b.chance(0.15):
        b.afford(x.size * taps, MAX_CONVOLUTION_PRODUCTS / 10)
        kernel = b.floats((*window, 1, channels), taps)
        options += f", feature_group_count={kernel}.shape[-1]"
    else:
        most = MAX_CONVOLUTION_PRODUCTS / (x.size * taps * b.repeats)
        kernel = b.floats((*window, channels, b.side(min(most, 257))), taps * channels)
        if b.chance(0.15):
            b.afford(x.size * taps * kernel.shape[-1] * math.prod(strides), MAX_PRODUCTS / 2)
            return b.apply(f"lax.conv_transpose({x}, {kernel}, {strides}, 'SAME', {options})")
    padding = b.pick("SAME", "SAME", "VALID")
    if b.chance(0.2):
        padding, options = "SAME", f"{options}, rhs_dilation={(2,) * len(space)}"
    return b.apply(f"lax.conv_general_dilated({x}, {kernel}, {strides}, {padding!r}, {options})")


def pooling(b: Builder, x: Array) -> Array:
    axes = {b.axis(x, 7), b.axis(x, 7)}
    side = b.random.choice([2, 2, 3, 3, 5, 7]) if len(axes) > 1 else b.side(33, 2)
    stride = b.random.choice([1, 2, side])
    require(all(x.shape[axis] >= side for axis in axes))
    b.afford(x.size * (side / stride) ** len(axes), 1e7)
    window, strides = (tuple(n if a in axes else 1 for a in range(x.rank)) for n in (side, stride))
    rest = f"{window}, {strides}, {b.pick('SAME', 'VALID')!r}"
    if b.may_bend(x) and b.chance(0.6):
        return b.apply(f"lax.reduce_window({x}, -jnp.inf, lax.max, {rest})", moves=True)
    return b.apply(f"lax.reduce_window({x}, 0.0, lax.add, {rest}) / {math.prod(window)}")


def cumulative(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 2)
    b.afford(x.size, 1e6)
    forms = [f"jnp.cumsum({x}, {axis})"] * 4 + [f"lax.cumsum({x}, {axis}, reverse=True)"]
    forms *= _may_sum(b, x.shape[axis])
    if not b.differentiated:  # their gradients unroll into programs that take seconds to trace
        forms += [f"lax.cummax({x}, {axis})", f"lax.cumlogsumexp({x}, {axis})"]
    require(forms)
    return b.apply(b.pick(*forms))


def sort(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 2)
    require(b.may_bend(x))
    b.afford(x.size, MAX_SORTED)
    if b.chance(0.6):
        return b.apply(f"jnp.sort({x}, {axis})", moves=True)
    source = b.floats(x.shape) if b.is_exact(x) else x
    return b.apply(f"jnp.take_along_axis({source}, jnp.argsort({x}, {axis}), {axis})", moves=True)


def top_k(b: Builder, x: Array) -> Array:
    require(x.rank and b.may_bend(x))
    b.afford(x.size, MAX_SORTED * (5 if b.dtype == "float32" else 1))
    return b.apply(f"lax.top_k({x}, {b.side(min(x.shape[-1] / 2, 257))})[0]", moves=True)


def fft(b: Builder, x: Array) -> Array:
    require(b.dtype == "float32")
    b.afford(x.size, 6e5)
    axis = b.axis(x, 4)
    along = f"axis={axis}, norm='ortho'"
    if b.chance(0.3):
        spectrum = f"jnp.fft.rfft({x}, {along})"
        return b.apply(f"jnp.fft.irfft({spectrum} * (0.5 + 1j), {x}.shape[{axis}], {along})")
    if b.chance(0.3):
        spectrum = f"jnp.fft.fft({x} + 1j * {b.floats(x.shape)}, {along})"
    elif x.rank > 1 and b.chance(0.35):
        spectrum = f"jnp.fft.{b.pick('fft2', 'rfft2', 'ifft2')}({x}, norm='ortho')"
    else:
        spectrum = f"jnp.fft.{b.pick('fft', 'rfft', 'rfft', 'ifft')}({x}, {along})"
    return b.apply(f"jnp.{b.pick('real', 'real' if b.differentiated else 'abs')}({spectrum})")


def linear_algebra(b: Builder, x: Array) -> Array:
    require(b.dtype == "float32" and x.rank > 1 and 1 < x.shape[-1] <= 65)
    side, matrices = x.shape[-1], math.prod(x.shape[:-2])
    b.afford(matrices * max(side, 8) ** 2, 1e5)
    b.afford(x.size * side, 3e7)
    rows = b.apply(f"jnp.tanh({x})")
    # Positive definite, with a condition number of at most the side and one.
    a = b.apply(f"{rows}.mT @ {rows} / {rows}.shape[-2] + jnp.eye({rows}.shape[-1])")
    forms = [f"jnp.linalg.{name}({a})" for name in ("cholesky", "inv")]
    forms += [f"jnp.linalg.slogdet({a})[1]", f"jnp.linalg.solve({a}, {x}.mT).mT"]
    forms += [f"jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky({a}), {x}.mT, lower=True).mT"]
    if not b.differentiated:  # equal eigenvalues have no gradient
        forms += [f"jnp.linalg.{name}({a})" for name in ("eigvalsh", "svdvals")]
        forms += [f"jnp.abs(jnp.linalg.qr({a})[1])"]
    return b.apply(b.pick(*forms))


def transpose(b: Builder, x: Array) -> Array:
    order = tuple(b.random.sample(range(x.rank), x.rank))
    require(order != tuple(range(x.rank)))
    return b.apply(f"{x}.transpose{order}", moves=True)


def reshape(b: Builder, x: Array) -> Array:
    axis = b.axis(x)
    before = f"*{x}.shape[:{axis}], " * (axis > 0)
    parts = [n for n in (2, 3, 4, 8, 16, 32) if x.shape[axis] % n == 0 and x.shape[axis] > n]
    if parts and b.chance(0.5):
        middle, end = b.pick("-1, {}", "{}, -1").format(b.random.choice(parts)), axis + 1
    else:
        middle, end = "-1", axis + 2
    require(end <= x.rank)
    after = f", *{x}.shape[{end}:]" * (end < x.rank)
    return b.apply(f"{x}.reshape({before}{middle}{after})", moves=True)


def join(b: Builder, x: Array) -> Array:
    axis = b.axis(x)
    if b.chance(0.25):
        stacked = f"jnp.stack([{x}, {b.floats(x.shape)}], {b.random.randint(0, x.rank)})"
        return b.apply(stacked, moves=True)
    if b.chance(0.5):
        y = b.floats(_with(x.shape, axis, b.side(x.shape[axis])))
        return b.apply(f"jnp.concatenate([{x}, {y}], {axis})", moves=True)
    axes, most = b.axes(x), b.random.randint(1, 3)
    widths = [(b.random.randint(0, most), most) if a in axes else (0, 0) for a in range(x.rank)]
    mode = b.pick("constant", "constant", "edge", "reflect", "wrap")
    return b.apply(f"jnp.pad({x}, {widths}, {mode!r})", moves=True)


def view(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 3)
    forms = [f"{x}{_at(axis, part)}" for part in ("1:", ":-1", "::2", "1::3", "1:-1")]
    forms += [f"jnp.flip({x}, {axis})", f"jnp.repeat({x}, 2, {axis})"]
    forms += [f"jnp.roll({x}, {b.random.choice([1, -1, 5])}, {axis})"] * 2
    return b.apply(b.pick(*forms), moves=True)


def stencil(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 3)
    around = " + ".join(f"jnp.roll({x}, {n}, {a})" for a in {axis, b.axis(x)} for n in (1, -1))
    return b.apply(b.pick(f"jnp.diff({x}, axis={axis})", f"0.25 * ({around}) - 0.5 * {x}"))


def gather(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 2)
    end = x.shape[axis]
    count = end if b.chance(0.3) else b.side(_room(b, x, axis), min(end // 8, 1000))
    if b.chance(0.35):
        index = b.indices(_with(x.shape, axis, b.random.choice([1, count])), end)
        return b.apply(f"jnp.take_along_axis({x}, {index}, {axis})", moves=True)
    index = b.indices((count,), end)
    if axis + 1 < x.rank and b.chance(0.2):
        pair = f"{index}, {b.indices((count,), x.shape[axis + 1])}"
        return b.apply(f"{x}{_at(axis, pair)}", moves=True)
    return b.apply(b.pick(f"jnp.take({x}, {index}, {axis})", f"{x}{_at(axis, index)}"), moves=True)


def scatter(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 2)
    b.afford(x.size, MAX_SCATTERED)
    count = b.side(x.shape[axis], min(x.shape[axis] // 8, 1000))
    method = b.pick("add", "add", "set", "max" if b.may_bend(x) else "add")
    # Which of two updates of one element `set` keeps is left open.
    index = b.indices((count,), x.shape[axis], distinct=method == "set")
    updates = b.floats(_with(x.shape, axis, count))
    return b.apply(f"{x}.at{_at(axis, index)}.{method}({updates})", moves=method != "add")


def segment_sum(b: Builder, x: Array) -> Array:
    require(x.rank and x.shape[0] > 3)
    b.afford(x.size, MAX_SCATTERED)
    segments = b.side(x.shape[0])
    require(_may_sum(b, x.shape[0] // segments))
    return b.apply(f"jax.ops.segment_sum({x}, {b.indices(x.shape[:1], segments)}, {segments})")


def dynamic_slice(b: Builder, x: Array) -> Array:
    axis = b.axis(x, 2)
    start = b.indices((), x.shape[axis])
    if b.chance(0.5):
        half = f"{x}.shape[{axis}] // 2"
        return b.apply(f"lax.dynamic_slice_in_dim({x}, {start}, {half}, {axis})", moves=True)
    y = b.floats(_with(x.shape, axis, b.side(x.shape[axis] / 2)))
    return b.apply(f"lax.dynamic_update_slice_in_dim({x}, {y}, {start}, {axis})", moves=True)


def indexing_loop(b: Builder, x: Array) -> Array:
    """A trip touches one slice, and must not cost a pass over the array."""
    axis = b.axis(x, 3)
    end = x.shape[axis]
    trips = b.side(min(end, MAX_TRIPS), 3)
    b.afford(trips, 20_000)
    if b.differentiated or b.repeats > 1:  # here XLA:CPU may well make that pass
        b.afford(trips * x.size, 3e7)
    here = _at(axis, f"{b.indices((trips,), end)}[i]" if b.chance(0.5) else "i")
    body, initial = b.random.choice(
        [
            (f"s.at{here}.set(jnp.tanh(s{_at(axis, 'i - 1')}) * 0.5 + {x}{here})", f"{x}"),
            (f"s.at{here}.add(jnp.sin({x}{_at(axis, 'i')}))", f"{x}"),
            (f"jnp.where(i % 2 == 0, s.at{here}.multiply(0.5, unique_indices=True), s)", f"{x}"),
            (f"0.5 * s + jnp.tanh({x}{here})", f"{x}{_at(axis, 0)}"),
        ]
    )
    if body.startswith("jnp.where"):
        b.afford(trips * x.size, 3e7)
    return b.apply(f"lax.fori_loop(0, {trips}, lambda i, s: {body}, {initial})")


OPERATIONS: dict[Operation, float] = {
    unary: 9,
    binary: 8,
    where: 3,
    reduction: 8,
    argmax: 2,
    normalization: 6,
    matmul: 7,
    einsum: 4,
    convolution: 6,
    pooling: 3,
    cumulative: 3,
    sort: 2,
    top_k: 2,
    fft: 3,
    linear_algebra: 2,
    transpose: 4,
    reshape: 3,
    join: 4,
    view: 4,
    stencil: 2,
    gather: 5,
    scatter: 4,
    segment_sum: 2,
    dynamic_slice: 2,
    indexing_loop: 3,
}
