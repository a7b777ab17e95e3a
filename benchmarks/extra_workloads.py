"""Programs that are measured beside the everyday ones, and are no part of their mean."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.workloads import Workload


def _matmul(rows: int, depth: int, columns: int) -> Workload:
    rng = np.random.default_rng(0)
    operands = tuple(rng.standard_normal(s, np.float32) for s in [(rows, depth), (depth, columns)])
    return Workload(jnp.matmul, operands, 1e-5)


def _attention() -> Workload:
    """Causal bfloat16 attention over 4096 positions with 4 heads of 64, and its gradient."""
    rng = np.random.default_rng(0)
    operands = tuple(rng.normal(size=(1, 4096, 4, 64)).astype(jnp.bfloat16) for _ in range(4))

    def attend(query: Array, key: Array, value: Array, cotangent: Array) -> tuple[Array, ...]:
        attention = partial(jax.nn.dot_product_attention, is_causal=True)
        output, pull_back = jax.vjp(attention, query, key, value)
        return output, *pull_back(cotangent)

    return Workload(attend, operands, 2e-2)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "matmul_1024x1024x1024": partial(_matmul, 1024, 1024, 1024),
    "matmul_1x4096x4096": partial(_matmul, 1, 4096, 4096),
    "attention_bf16_4096": _attention,
}
