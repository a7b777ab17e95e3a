"""How far a model's results may be from XLA:CPU's in float32. Errors are relative, in L2 norm."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from tools.models.programs import Program

# The roundings of a sum of n terms add up like a random walk, to at most about sqrt(n) epsilons.
# The longest sum of products has 3072 terms, which makes 55, and each backend has its own.
# One product with tf32's ten bits would cost thousands.
FLOAT32_TOLERANCE = 128 * float(np.finfo(np.float32).eps)
# Correct backends round to bfloat16 at different places, so their errors match only in size.
BFLOAT16_FACTOR = 2
# The errors in a mean may cancel by luck, so XLA:CPU's is taken from the terms, which bound it.
YARDSTICKS = {"loss": "token losses"}

Values = dict[str, np.ndarray]


class Finding(NamedTuple):
    dtype: str
    output: str
    error: float
    allowed: float

    @property
    def passes(self) -> bool:
        return self.error <= self.allowed  # which a NaN is not


def evaluate(program: Program, platform: str) -> Values:
    outputs = jax.jit(program.fn)(*jax.device_put(program.args, jax.devices(platform)[0]))
    return {name: np.asarray(value, np.float64) for name, value in outputs.items()}


def errors(values: Values, reference: Values) -> dict[str, float]:
    return {
        name: float(np.linalg.norm(values[name] - expected) / np.linalg.norm(expected))
        for name, expected in reference.items()
    }


def judge_float32(ours: Values, reference: Values) -> list[Finding]:
    found = errors(ours, reference)
    return [Finding("float32", name, error, FLOAT32_TOLERANCE) for name, error in found.items()]


def judge_bfloat16(ours: Values, theirs: Values, reference: Values) -> list[Finding]:
    own = errors(theirs, reference)
    return [
        Finding("bfloat16", name, error, BFLOAT16_FACTOR * own[YARDSTICKS.get(name, name)])
        for name, error in errors(ours, reference).items()
    ]


def compare(model: Callable[[str], Program]) -> list[Finding]:
    def on_both(dtype: str) -> tuple[Values, Values]:
        program = model(dtype)
        return evaluate(program, "oneapi"), evaluate(program, "cpu")

    ours, reference = on_both("float32")
    return judge_float32(ours, reference) + judge_bfloat16(*on_both("bfloat16"), reference)
