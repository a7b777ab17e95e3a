"""Adds steps to a program, finds operands for them, and keeps every float exact."""

import itertools
import math
import random
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tools.fuzz.program import INPUT_BOUND, Function, Step, Value

MAX_ELEMENTS = 150_000
MAX_RANK = 5
SMALL_BOUND = 4
SMALL_EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17)
LARGE_EXTENTS = (24, 31, 32, 33, 63, 64, 65, 100, 127, 128, 129, 257, 1000, 4099)
DTYPES = (
    *["float32"] * 6,
    *["int32"] * 3,
    *["bfloat16", "float16", "int8", "int16", "uint8", "uint32", "bool"],
)

Shape = tuple[int, ...]


class Unsuitable(Exception):
    """The chosen operation does not fit its operand; another is tried."""


def require(condition: object) -> None:
    if not condition:
        raise Unsuitable


def largest(*bounds: float) -> float:
    return max(bounds, default=0)


def exact_limit(value: Value) -> float:
    """The bound up to which the value's dtype is exact. Integers wrap around, which is exact."""
    return 2 ** (jnp.finfo(value.dtype).nmant + 1) if value.is_float else math.inf


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.inputs: list[Value] = []
        self.visible: list[Value] = []
        self.depth = 0
        self._steps: list[Step] = []
        self._numbers = itertools.count()
        self._share_of_large = self.random.choice([0, 0.2, 0.5])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def extent(self) -> int:
        large = self.chance(self._share_of_large)
        return self.random.choice(LARGE_EXTENTS if large else SMALL_EXTENTS)

    def axis(self, x: Value) -> int:
        require(x.rank)
        return self.random.randrange(x.rank)

    def axes(self, x: Value) -> Shape:
        require(x.rank)
        return tuple(sorted(self.random.sample(range(x.rank), self.random.randint(1, x.rank))))

    def recent(self, values: list[Value]) -> Value:
        """Mostly one of the last few, which makes chains; else any, which makes diamonds."""
        return self.random.choice(values[-2:] if self.chance(0.65) else values)

    def new_value(self, shape: Shape, dtype: str, bound: float) -> Value:
        require(0 < math.prod(shape) <= MAX_ELEMENTS and len(shape) <= MAX_RANK)
        return Value(next(self._numbers), shape, dtype, bound)

    def new_input(self, shape: Shape, dtype: str) -> Value:
        self.inputs.append(self.new_value(shape, dtype, INPUT_BOUND))
        return self.inputs[-1]

    def add(self, step: Step) -> None:
        self._steps.append(step)
        self.visible.extend(step.results)

    def apply(
        self, template: str, *operands: Value, bound: Callable[..., float] = largest
    ) -> Value:
        """Adds `template.format(*operands)`. `bound` gives the result's bound from theirs."""

        def result_bound() -> float:
            return bound(*(x.bound for x in operands))

        for make_room in (self.small, self._single_precision):
            if any(result_bound() > exact_limit(x) for x in operands):
                operands = tuple(make_room(x) if x.is_float else x for x in operands)
        require(all(result_bound() <= exact_limit(x) for x in operands))
        expression = template.format(*operands)
        aval = type_of(expression, operands)
        is_float = jnp.issubdtype(aval.dtype, jnp.floating)
        result = self.new_value(aval.shape, aval.dtype.name, result_bound() if is_float else 0)
        self.add(Step((result,), expression))
        return result

    def small(self, x: Value) -> Value:
        """Something like `x` with no element beyond SMALL_BOUND."""
        if x.dtype == "bool" or (x.is_float and x.bound <= SMALL_BOUND):
            return x
        template = f"jnp.fmod({{}}, {SMALL_BOUND + 1})"
        if x.is_float and self.chance(0.3):
            template = f"jnp.clip({{}}, -{SMALL_BOUND}, {SMALL_BOUND})"
        return self.apply(template, x, bound=lambda _: SMALL_BOUND)

    def convert(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        if (x.is_float, dtype) == (True, "float32"):
            return self._single_precision(x)
        if dtype != "bool" and (x.is_float or "float" in dtype):
            x = self.small(x)
        return self.apply(f"{{}}.astype({dtype!r})", x, bound=lambda _: SMALL_BOUND)

    def numeric(self, x: Value) -> Value:
        return self.convert(x, self.random.choice(DTYPES[:-1])) if x.dtype == "bool" else x

    def like(self, shape: Shape, dtype: str) -> Value:
        """A value of this type: made from one that is in sight if possible, or else a new one."""
        ways = [
            ("{}", lambda x: x.shape == shape),
            (f"{{}}.reshape({shape})", lambda x: x.size == math.prod(shape) and x.shape != shape),
            (f"jnp.broadcast_to({{}}, {shape})", lambda x: _broadcasts(x.shape, shape)),
            (_corner(shape), lambda x: x.rank == len(shape) > 0 and _contains(x.shape, shape)),
        ]
        for template, fits in ways:
            if (sources := list(filter(fits, self.visible))) and self.chance(0.6):
                x = self.recent(sources)
                return self.convert(x if template == "{}" else self.apply(template, x), dtype)
        if self.chance(0.75):
            return self.new_input(shape, dtype)
        module = self.random.choice(["np", "jnp"])  # a literal, or an iota
        ramp = f"{module}.arange({math.prod(shape)}).reshape({shape}) % {SMALL_BOUND}"
        source = self.random.choice([ramp, f"jnp.full({shape}, {self.random.randrange(3)})"])
        return self.apply(f"jnp.asarray({source}, {dtype!r})", bound=lambda: SMALL_BOUND)

    def indices(self, shape: Shape, extent: int) -> Value:
        """Indices along an axis of this extent, with repeats and a few out of range."""
        source, spread = self.like(shape, "int32"), self.random.choice([1, 3, 37])
        return self.apply(f"{{}} * {spread} % {extent + 2} - 1", source)

    def function(
        self, name: str, parameters: tuple[Value, ...], build: Callable[[], tuple[Value, ...]]
    ) -> Function:
        """A function whose steps are those that `build` adds. It sees the values around it."""
        outer = self._steps, self.visible, self.depth
        self._steps, self.visible, self.depth = [], [*self.visible, *parameters], self.depth + 1
        try:
            results = build()
            return Function(name, parameters, tuple(self._steps), results)
        finally:
            self._steps, self.visible, self.depth = outer

    def _single_precision(self, x: Value) -> Value:
        return x if x.dtype == "float32" else self.apply("{}.astype('float32')", x)


def type_of(expression: str, operands: tuple[Value, ...]) -> Any:
    def evaluate(arrays: dict[str, Any]) -> Any:
        return eval(expression, {"jax": jax, "jnp": jnp, "lax": jax.lax, "np": np, **arrays})

    return jax.eval_shape(
        evaluate, {str(x): jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands}
    )


def _broadcasts(source: Shape, shape: Shape) -> bool:
    pairs = zip(reversed(source), reversed(shape), strict=False)
    return source != shape and len(source) <= len(shape) and all(a in (1, b) for a, b in pairs)


def _contains(source: Shape, shape: Shape) -> bool:
    return source != shape and all(a >= b for a, b in zip(source, shape, strict=True))


def _corner(shape: Shape) -> str:
    return f"{{}}[{', '.join(f'-{extent}:' for extent in shape)}]"
