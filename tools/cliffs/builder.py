"""Adds steps to a program, and keeps it brief enough to time and smooth enough to judge."""

import contextlib
import itertools
import math
import random
import re
from collections.abc import Iterator

from tools.cliffs.program import Array, Fill
from tools.fuzz.builder import Shape, require, type_of
from tools.fuzz.program import Step

MIN_ELEMENTS = 10_000  # of the first input
MAX_ELEMENTS = 2_200_000
MAX_RANK = 5
EDGES = (
    *(1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 97, 100),
    *(127, 128, 129, 255, 256, 257, 384, 509, 512, 1000, 1023, 1024, 1025, 2048, 4096, 4099),
    *(10_007, 16_384, 50_000, 65_537, 262_144, 1_000_003, 1_048_576, 2_000_000),
)


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.dtype = self.random.choices(["float32", "bfloat16", "float16"], [85, 10, 5])[0]
        self.inputs: list[Array] = []
        self.outputs: list[Array] = []  # besides the last step's
        self.steps: list[Step] = []
        self.depth = 0
        self.repeats = 1  # how often the loops and maps around a step run it
        self.differentiated = False
        self._values: dict[str, Array] = {}
        self._exact: set[int] = set()
        self._numbers = itertools.count()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def side(self, most: float, least: int = 1) -> int:
        sides = [side for side in EDGES if least <= side <= most]
        require(sides)
        return self.random.choice(sides)

    def shape(self) -> Shape:
        """A size first and then its sides, so that thin shapes are as large as square ones."""
        size = MIN_ELEMENTS * (MAX_ELEMENTS / MIN_ELEMENTS) ** self.random.random()
        rank = self.random.choice([1, 2, 2, 2, 2, 3, 3, 3, 4, 4])
        sides: list[int] = []
        for left in range(rank, 1, -1):
            sides.append(self.side((size / math.prod(sides)) ** (1.4 / left)))
        sides.append(min(EDGES, key=lambda side: abs(math.log(side * math.prod(sides) / size))))
        self.random.shuffle(sides)
        return tuple(sides)

    def axis(self, x: Array, least: int = 1) -> int:
        axes = [axis for axis, side in enumerate(x.shape) if side >= least]
        require(axes)
        return axes[-1] if self.chance(0.3) else self.random.choice(axes)

    def axes(self, x: Array) -> Shape:
        return tuple(sorted({self.axis(x) for _ in range(self.random.choice([1, 1, 2, 4]))}))

    def afford(self, work: float, limit: float) -> None:
        require(work * self.repeats <= limit)

    def is_exact(self, x: Array) -> bool:
        """Whether `x` is free of rounding errors, so that every backend decides alike on it."""
        return x.number in self._exact

    def may_bend(self, x: Array) -> bool:
        """Whether a kink, as of `max`, is safe: its gradient jumps if rounding tips a tie."""
        return not self.differentiated or self.is_exact(x)

    def value(
        self,
        shape: Shape,
        dtype: str = "",
        fill: Fill = "normal",
        scale: float = 1,
        *,
        exact: bool = False,
    ) -> Array:
        require(math.prod(shape) > 0 and len(shape) <= MAX_RANK)
        self.afford(math.prod(shape), MAX_ELEMENTS * (1 if self.repeats == 1 else 2))
        x = Array(next(self._numbers), shape, dtype or self.dtype, math.inf, fill, scale)
        self._values[str(x)] = x
        if exact:
            self._exact.add(x.number)
        return x

    def floats(self, shape: Shape, terms: int = 1) -> Array:
        """An input, scaled so that a sum of `terms` products with it stays near one."""
        if self.chance(0.3):
            return self._input(shape, self.dtype, "positive", float(f"{1 / terms:.2g}"))
        return self._input(shape, self.dtype, "normal", float(f"{terms**-0.5:.2g}"))

    def indices(self, shape: Shape, end: int, *, distinct: bool = False) -> Array:
        return self._input(shape, "int32", "distinct" if distinct else "indices", end)

    def mask(self, shape: Shape) -> Array:
        return self._input(shape, "bool", "mask", 1)

    def apply(self, expression: str, *, moves: bool = False) -> Array:
        """Adds a step. One that only `moves` elements about keeps them exact."""
        operands = tuple(self._values[name] for name in re.findall(r"\bv\d+\b", expression))
        aval = type_of(expression, operands)
        exact = moves and all(map(self.is_exact, operands))
        result = self.value(aval.shape, aval.dtype.name, exact=exact)
        self.steps.append(Step((result,), expression))
        return result

    @contextlib.contextmanager
    def nested(self, repeats: int = 1, *, differentiated: bool = False) -> Iterator[list[Step]]:
        """Collects the steps of an inner function."""
        outer = self.steps, self.depth, self.repeats, self.differentiated
        self.steps, self.depth, self.repeats = [], self.depth + 1, self.repeats * repeats
        self.differentiated |= differentiated
        try:
            yield self.steps
        finally:
            self.steps, self.depth, self.repeats, self.differentiated = outer

    def _input(self, shape: Shape, dtype: str, fill: Fill, scale: float) -> Array:
        self.inputs.append(self.value(shape, dtype, fill, scale, exact=True))
        return self.inputs[-1]
