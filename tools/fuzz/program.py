"""A generated program as data, and as the source of a script that runs it."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

INPUT_BOUND = 7

PRELUDE = f"""\
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def data(seed, shape, dtype):
    numbers = np.random.default_rng(seed).integers(-{INPUT_BOUND}, {INPUT_BOUND + 1}, shape)
    return np.asarray(numbers > 0 if dtype == "bool" else numbers).astype(dtype)
"""

RUNNER = """\
def split(values, mesh):
    def split_one(position, x):
        rng, dims = np.random.default_rng([position, *x.shape]), [()] * x.ndim
        for name in rng.permutation(mesh.axis_names) if x.ndim else ():
            dims[rng.integers(x.ndim)] += (str(name),)
        return lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*dims)))

    return [split_one(*each) for each in enumerate(values)]


def run_split(devices):
    grid = np.reshape(devices, (1 if len(devices) % 2 else 2, -1))
    mesh = jax.sharding.Mesh(grid, ("a", "b"))
    results = jax.jit(lambda args: split(program(*split(args, mesh)), mesh))(INPUTS)
    kept = [x for i, x in enumerate(INPUTS) if i not in DONATED]
    return [np.array(x) for x in [*results, *kept]]


def run(platform):
    if jax.device_count("cpu") > 1 and not jax.config.jax_disable_jit:
        return run_split(jax.devices(platform))
    with jax.default_device(jax.devices(platform)[0]):
        args = [jnp.array(x) for x in INPUTS]
        results = jax.jit(program, donate_argnums=DONATED)(*args)
        kept = [x for i, x in enumerate(args) if i not in DONATED]
        return [np.array(x) for x in [*results, *kept]]


if __name__ == "__main__":
    for got, want in zip(run(jax.default_backend()), run("cpu")):
        np.testing.assert_array_equal(got, want)
"""


@dataclass(frozen=True)
class Value:
    number: int
    shape: tuple[int, ...]
    dtype: str
    bound: float  # no element of a float is larger in magnitude

    def __str__(self) -> str:
        return f"v{self.number}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype


def names(values: Iterable[Value]) -> str:
    return ", ".join(map(str, values))


def tuple_of(values: tuple[Value, ...]) -> str:
    return f"({names(values)}{',' * (len(values) == 1)})"


@dataclass(frozen=True)
class Step:
    """An assignment, after the definitions of the functions that its expression names."""

    results: tuple[Value, ...]
    expression: str
    functions: tuple["Function", ...] = ()

    def reads(self) -> set[str]:
        inner = (function.reads() for function in self.functions)
        return set(re.findall(r"\bv\d+\b", self.expression)).union(*inner)

    def lines(self) -> Iterator[str]:
        for function in self.functions:
            yield from function.lines()
        types = ", ".join(f"{value.dtype}{list(value.shape)}" for value in self.results)
        target = tuple_of(self.results) if self.functions else names(self.results)
        yield f"{target} = {self.expression}  # {types}"


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Value, ...]
    steps: tuple[Step, ...]
    results: tuple[Value, ...]

    def reads(self) -> set[str]:
        return set(map(str, self.results)).union(*(step.reads() for step in self.steps))

    def all_steps(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for function in step.functions:
                yield from function.all_steps()

    def pruned(self, without: Step | None = None) -> Self:
        """Without the steps that no result needs, nor the one given, at any depth."""
        needed, steps = set(map(str, self.results)), list[Step]()
        for step in reversed(self.steps):
            if step is not without and needed.intersection(map(str, step.results)):
                steps.append(
                    replace(step, functions=tuple(f.pruned(without) for f in step.functions))
                )
                needed |= steps[-1].reads()
        return replace(self, steps=tuple(reversed(steps)))

    def lines(self) -> Iterator[str]:
        yield f"def {self.name}({names(self.parameters)}):"
        yield from (f"    {line}" for step in self.steps for line in step.lines())
        yield f"    return {tuple_of(self.results)}"


@dataclass(frozen=True)
class Program:
    seed: int
    main: Function
    donated: frozenset[Value]

    def pruned(self) -> Self:
        main = self.main.pruned()
        reads = main.reads()
        inputs = tuple(value for value in main.parameters if str(value) in reads)
        main = replace(main, parameters=inputs)
        return replace(self, main=main, donated=self.donated.intersection(inputs))

    def source(self) -> str:
        inputs = self.main.parameters
        rows = [f"    data({[self.seed, x.number]}, {x.shape}, {x.dtype!r}),\n" for x in inputs]
        donated = [position for position, x in enumerate(inputs) if x in self.donated]
        function = "".join(f"{line}\n" for line in self.main.lines())
        arguments = f"INPUTS = [\n{''.join(rows)}]\nDONATED = {donated}\n"
        return "\n\n".join([PRELUDE, function, arguments, RUNNER])
