"""A program of the search as the source of a script that runs and times it."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from tools.fuzz import program

Fill = Literal["normal", "positive", "indices", "distinct", "mask"]

PRELUDE = """\
import timeit

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def data(seed, shape, dtype, fill, scale):
    rng = np.random.default_rng(seed)
    if fill == "indices":
        return rng.integers(0, scale, shape, dtype)
    if fill == "distinct":  # along the last axis
        every = np.broadcast_to(np.arange(scale, dtype=dtype), (*shape[:-1], scale))
        return rng.permuted(every, axis=-1)[..., : shape[-1]]
    if fill == "mask":
        return np.asarray(rng.random(shape, np.float32) < 0.7)
    draw = rng.random if fill == "positive" else rng.standard_normal
    return np.asarray(draw(shape, np.float32) * scale).astype(dtype)
"""

RUNNER = """\
def widen(x):
    return x.astype(np.float64) if jnp.issubdtype(x.dtype, jnp.floating) else x


if __name__ == "__main__":
    with jax.enable_x64():
        exact = jax.jit(program)(*jax.device_put([*map(widen, inputs())], jax.devices("cpu")[0]))
        exact = [np.asarray(x, complex) for x in exact]
    for platform in jax.default_backend(), "cpu":
        args = jax.device_put(inputs(), jax.devices(platform)[0])
        jax.jit(jnp.tanh)(jax.device_put(1.0, jax.devices(platform)[0]))  # starts the compiler
        lowered = jax.jit(program).lower(*args)
        start = timeit.default_timer()
        compiled = lowered.compile()
        compile_s = timeit.default_timer() - start
        runs = timeit.repeat(lambda: jax.block_until_ready(compiled(*args)), number=1, repeat=50)
        run_s = min(runs)
        errors = [
            f"{np.linalg.norm(np.asarray(x, complex) - want) / np.linalg.norm(want):.1e}"
            for x, want in zip(compiled(*args), exact)
        ]
        print(f"{platform}: compile {compile_s:.2f} s, run {run_s * 1e3:.3f} ms, errors", *errors)
"""


@dataclass(frozen=True)
class Array(program.Value):
    """A value, and the data that it gets if it is an input or shrinking makes it one."""

    fill: Fill = "normal"
    scale: float = 1  # a factor for floats, and the end of the range for indices

    def resized(self, old: int, new: int) -> Self:
        shape = tuple(new if side == old else side for side in self.shape)
        is_range = self.fill in ("indices", "distinct") and self.scale == old
        return replace(self, shape=shape, scale=new if is_range else self.scale)


@dataclass(frozen=True)
class Program(program.Program):
    @property
    def inputs(self) -> tuple[Array, ...]:
        return tuple(x for x in self.main.parameters if isinstance(x, Array))

    def resized(self, old: int, new: int) -> Self:
        """With every side of the inputs that was `old` set to `new`. It may no longer trace."""
        inputs = tuple(x.resized(old, new) for x in self.inputs)
        return replace(self, main=replace(self.main, parameters=inputs))

    def listing(self) -> list[str]:
        types = ", ".join(f"{x}: {x.dtype}{list(x.shape)}" for x in self.inputs)
        return [f"# {types}", *self.main.lines()]

    def source(self) -> str:
        rows = "".join(
            f"        data([{self.seed}, {x.number}, draw], {x.shape}, {x.dtype!r}, {x.fill!r}, "
            f"{x.scale}),\n"
            for x in self.inputs
        )
        function = "".join(f"{line}\n" for line in self.listing())
        inputs = f"def inputs(draw=0):\n    return [\n{rows}    ]\n"
        return "\n\n".join([PRELUDE, function, inputs, RUNNER])
