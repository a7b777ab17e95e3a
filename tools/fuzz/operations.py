"""The operations of random programs. Each takes an operand, finds any others and adds its steps."""

import math
import operator
from collections.abc import Callable

from tools.fuzz.builder import DTYPES, Builder, Shape, largest, require
from tools.fuzz.program import Value

Operation = Callable[[Builder, Value], Value]

OPERATIONS: dict[Operation, float] = {}  # with their weights
IN_PLACE: list[Operation] = []  # those that keep the shape, and can reuse the operand's memory


def operation(weight: float, *, in_place: bool = False) -> Callable[[Operation], Operation]:
    def register(function: Operation) -> Operation:
        OPERATIONS[function] = weight
        if in_place:
            IN_PLACE.append(function)
        return function

    return register


def _with_extent(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def _box(b: Builder, x: Value) -> Shape:
    require(x.rank)
    return tuple(n if b.chance(0.5) else b.random.randint(1, n) for n in x.shape)


def _starts(b: Builder, x: Value) -> tuple[str, list[Value]]:
    """A template for the start of a dynamic slice of `x`, and its operands."""
    moving = {axis: b.indices((), x.shape[axis]) for axis in b.axes(x)}
    starts = ", ".join("{}" if axis in moving else "0" for axis in range(x.rank))
    return f"[{starts}]", list(moving.values())


def _slices(b: Builder, x: Value) -> list[slice]:
    def of_extent(extent: int) -> slice:
        start = b.random.randrange(extent // 2 + 1)
        stop = b.random.randint(start + 1, extent)
        return slice(start, stop, b.random.choice([1, 1, 1, 2, 3]))

    axes = b.axes(x)
    return [of_extent(n) if axis in axes else slice(0, n, 1) for axis, n in enumerate(x.shape)]


def _subscript(slices: list[slice]) -> str:
    return f"[{', '.join(f'{s.start}:{s.stop}:{s.step}' for s in slices)}]"


def _times(count: int) -> Callable[..., float]:
    return lambda *bounds: count * largest(*bounds)


@operation(10, in_place=True)
def arithmetic(b: Builder, x: Value) -> Value:
    x = b.numeric(x)
    choices: list[tuple[str, Callable[..., float]]] = [
        ("{} + {}", operator.add),
        ("{} - {}", operator.add),
        ("{} * {}", operator.mul),
        ("jnp.maximum({}, {})", max),
        ("jnp.minimum({}, {})", max),
    ]
    if not x.is_float:
        choices += [(text, max) for text in ("{} ^ {}", "{} >> ({} & 7)", "{} // ({} & 6 | 1)")]
    template, bound = b.random.choice(choices)
    return b.apply(template, x, b.like(x.shape, x.dtype), bound=bound)


@operation(3, in_place=True)
def unary(b: Builder, x: Value) -> Value:
    template = b.random.choice(["-{}", "abs({})", "{} * 2", "{} + 1", "jnp.sign({})"])
    return b.apply(template, b.numeric(x), bound=lambda bound: 2 * bound + 1)


@operation(2, in_place=True)
def transcendental(b: Builder, x: Value) -> Value:
    """Of a small whole number, none of these comes near a tie, so the rounding is certain."""
    inner = b.random.choice(["jnp.exp({})", "4 * jnp.tanh({})", "3 * jnp.sin({})"])
    return b.apply(f"jnp.round({inner})", b.small(b.convert(x, "float32")), bound=lambda _: 55)


@operation(3, in_place=True)
def select(b: Builder, x: Value) -> Value:
    test = b.random.choice(["<", ">=", "!="])
    others = [b.like(x.shape, x.dtype) for _ in range(2)]
    mask = b.apply(f"{{}} {test} {{}}", x, others[0])
    return b.apply("jnp.where({}, {}, {})", mask, x, others[1])


@operation(2)
def convert(b: Builder, x: Value) -> Value:
    return b.convert(x, b.random.choice(DTYPES))


@operation(4)
def transpose(b: Builder, x: Value) -> Value:
    require(x.rank > 1)
    return b.apply(f"{{}}.transpose({b.random.sample(range(x.rank), x.rank)})", x)


@operation(4)
def reshape(b: Builder, x: Value) -> Value:
    shape, rest = [], x.size
    for _ in range(b.random.randrange(4)):
        divisors = [d for d in range(1, math.isqrt(rest) + 1) if rest % d == 0]
        shape.append(b.random.choice(divisors))
        rest //= shape[-1]
    shape.insert(b.random.randint(0, len(shape)), rest)
    return b.apply(f"{{}}.reshape({shape})", x)


@operation(3)
def broadcast(b: Builder, x: Value) -> Value:
    axis = b.random.randint(0, x.rank)
    shape = (*x.shape[:axis], b.extent(), *x.shape[axis:])
    kept = [d for d in range(len(shape)) if d != axis]
    return b.apply(f"lax.broadcast_in_dim({{}}, {shape}, {kept})", x)


@operation(4)
def static_slice(b: Builder, x: Value) -> Value:
    return b.apply(f"{{}}{_subscript(_slices(b, x))}", x)


@operation(3, in_place=True)
def reorder(b: Builder, x: Value) -> Value:
    roll = f"jnp.roll({{}}, {b.random.randint(-3, 3)}, {b.axis(x)})"
    return b.apply(b.random.choice([f"jnp.flip({{}}, {b.axes(x)})", roll]), x)


@operation(3)
def pad(b: Builder, x: Value) -> Value:
    axes, draw = b.axes(x), b.random.randint
    config = [
        (draw(-1, 3), draw(-1, 3), int(b.chance(0.2))) if axis in axes else (0, 0, 0)
        for axis in range(x.rank)
    ]
    require(
        all(n > 1 or low + high >= 0 for n, (low, high, _) in zip(x.shape, config, strict=True))
    )
    return b.apply(f"lax.pad({{}}, {{}}, {config})", x, b.like((), x.dtype))


@operation(3)
def concatenate(b: Builder, x: Value) -> Value:
    axis, parts = b.axis(x), [x]
    for _ in range(b.random.randint(1, 3)):
        shape = x.shape if b.chance(0.4) else _with_extent(x.shape, axis, b.extent())
        parts.insert(b.random.randint(0, len(parts)), b.like(shape, x.dtype))
    return b.apply(f"jnp.concatenate([{', '.join(['{}'] * len(parts))}], {axis})", *parts)


def _reduce(b: Builder, x: Value, *, keep: bool) -> Value:
    axes = b.axes(x)
    if x.dtype == "bool" or b.chance(0.4):
        return b.apply(f"{{}}.{b.random.choice(['max', 'min'])}({axes}, keepdims={keep})", x)
    count = math.prod(x.shape[axis] for axis in axes)
    return b.apply(f"{{}}.sum({axes}, keepdims={keep})", x, bound=_times(count))


@operation(5)
def reduce(b: Builder, x: Value) -> Value:
    return _reduce(b, x, keep=b.chance(0.3))


@operation(3, in_place=True)
def normalize(b: Builder, x: Value) -> Value:
    """Reduces and broadcasts back, as a softmax or a layer norm does."""
    total = b.numeric(_reduce(b, x, keep=True))
    return b.apply("{} - {}", b.convert(x, total.dtype), total, bound=operator.add)


@operation(1)
def arg_reduce(b: Builder, x: Value) -> Value:
    return b.apply(f"{{}}.{b.random.choice(['argmax', 'argmin'])}({b.axis(x)})", x)


@operation(1.5, in_place=True)
def cumulative(b: Builder, x: Value) -> Value:
    axis, name = b.axis(x), b.random.choice(["cumsum", "cumsum", "cummax"])
    template = f"lax.{name}({{}}, {axis}, reverse={b.chance(0.3)})"
    return b.apply(template, b.numeric(x), bound=_times(x.shape[axis]))


@operation(1.5)
def window(b: Builder, x: Value) -> Value:
    axes, x = b.axes(x)[-2:], b.numeric(x)
    sizes = [b.random.randint(1, 3) if axis in axes else 1 for axis in range(x.rank)]
    strides = [b.random.randint(1, size) for size in sizes]
    combiner, padding = b.random.choice(["add", "max"]), b.random.choice(["SAME", "VALID"])
    zero = "np.zeros((), {0}.dtype)"
    template = f"lax.reduce_window({{0}}, {zero}, lax.{combiner}, {sizes}, {strides}, {padding!r})"
    return b.apply(template, x, bound=_times(math.prod(sizes)))


@operation(1, in_place=True)
def sort(b: Builder, x: Value) -> Value:
    template = f"lax.sort([{{}}, {{}}], {b.axis(x)}, is_stable=True)[{b.random.randrange(2)}]"
    return b.apply(template, b.like(x.shape, b.random.choice(DTYPES)), x)


@operation(0.5)
def top_k(b: Builder, x: Value) -> Value:
    require(x.rank)
    x = b.numeric(x)
    part = 0 if x.is_float else b.random.randrange(2)  # the sign of a zero would move its index
    return b.apply(f"lax.top_k({{}}, {b.random.randint(1, x.shape[-1])})[{part}]", x)


@operation(4)
def dot(b: Builder, x: Value) -> Value:
    x = b.numeric(x)
    shared = b.random.sample(range(x.rank), b.random.randint(min(x.rank, 1), min(x.rank, 3)))
    batch_rank = b.random.randrange(len(shared) or 1)
    extents = [x.shape[axis] for axis in shared] + [b.extent()] * b.chance(0.85)
    places = b.random.sample(range(len(extents)), len(extents))
    shape = tuple(extents[places.index(place)] for place in range(len(places)))
    sides = [(x, shared), (b.like(shape, x.dtype), places[: len(shared)])]
    b.random.shuffle(sides)
    (lhs, lhs_axes), (rhs, rhs_axes) = sides
    contracting = (lhs_axes[batch_rank:], rhs_axes[batch_rank:])
    batch = (lhs_axes[:batch_rank], rhs_axes[:batch_rank])
    count = math.prod(x.shape[axis] for axis in shared[batch_rank:])
    template = f"lax.dot_general({{}}, {{}}, {(contracting, batch)})"
    return b.apply(template, lhs, rhs, bound=lambda left, right: count * left * right)


@operation(1)
def convolve(b: Builder, x: Value) -> Value:
    require(x.rank in (3, 4) and x.shape[-1] < 100)
    x = x if x.is_float else b.convert(x, "float32")
    sizes = [b.random.randint(1, 3) for _ in x.shape[2:]]
    strides = [b.random.randint(1, 2) for _ in sizes]
    groups = x.shape[-1] if b.chance(0.2) else 1
    outputs = groups if groups > 1 else min(b.extent(), 65)
    kernel = b.like((*sizes, x.shape[-1] // groups, outputs), x.dtype)
    spatial = "HW"[: len(sizes)]
    layout = (f"N{spatial}C", f"{spatial}IO", f"N{spatial}C")
    template = (
        f"lax.conv_general_dilated({{}}, {{}}, {strides}, 'SAME', dimension_numbers={layout}, "
        f"feature_group_count={groups})"
    )
    count = kernel.size // outputs
    return b.apply(template, x, kernel, bound=lambda left, right: count * left * right)


@operation(2)
def take(b: Builder, x: Value) -> Value:
    axis, mode = b.axis(x), b.random.choice(["mode='clip'", "mode='fill', fill_value=1"])
    if b.chance(0.3):
        name, shape = "take_along_axis", _with_extent(x.shape, axis, b.extent())
    else:
        name, shape = "take", tuple(b.extent() for _ in range(b.random.randrange(3)))
    indices = b.indices(shape, x.shape[axis])
    template = f"jnp.{name}({{}}, {{}}, {axis}, {mode})"
    return b.apply(template, x, indices, bound=lambda source, _: max(source, 1))


@operation(2, in_place=True)
def scatter(b: Builder, x: Value) -> Value:
    x = b.numeric(x)
    axis, count = b.axis(x), b.extent()
    indices = b.indices((count,), x.shape[axis])
    updates = b.like(_with_extent(x.shape, axis, count), x.dtype)
    method, mode = b.random.choice(["add", "max", "min"]), b.random.choice(["drop", "clip"])
    template = f"{{}}.at[{':, ' * axis}{{}}].{method}({{}}, mode={mode!r})"
    return b.apply(template, x, indices, updates, bound=lambda old, _, new: old + count * new)


@operation(2)
def dynamic_slice(b: Builder, x: Value) -> Value:
    starts, operands = _starts(b, x)
    return b.apply(f"lax.dynamic_slice({{}}, {starts}, {_box(b, x)})", x, *operands)


@operation(3, in_place=True)
def dynamic_update(b: Builder, x: Value) -> Value:
    starts, operands = _starts(b, x)
    update = b.like(_box(b, x), x.dtype)
    return b.apply(f"lax.dynamic_update_slice({{}}, {{}}, {starts})", x, update, *operands)


@operation(2, in_place=True)
def static_update(b: Builder, x: Value) -> Value:
    x = b.numeric(x)
    slices = _slices(b, x)
    update = b.like(tuple(len(range(s.start, s.stop, s.step)) for s in slices), x.dtype)
    template = f"{{}}.at{_subscript(slices)}.{b.random.choice(['set', 'add'])}({{}})"
    return b.apply(template, x, update, bound=operator.add)
