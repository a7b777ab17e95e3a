"""Solves Robertson's stiff reactions with Equinox and Diffrax, and takes a gradient."""

from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

jax.config.update("jax_enable_x64", True)


class Robertson(eqx.Module):
    rates: Array

    def __call__(self, time: Any, y: Array, args: None) -> Array:
        slow, fast, back = self.rates * jnp.stack([y[0], y[1] ** 2, y[1] * y[2]])
        return jnp.stack([back - slow, slow - fast - back, fast])


@eqx.filter_jit
@eqx.filter_value_and_grad
def product_made(reactions: Robertson) -> Array:
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(reactions),
        diffrax.Kvaerno5(),
        t0=0,
        t1=100,
        dt0=2e-4,
        y0=jnp.array([1.0, 0, 0]),
        stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-8),
    )
    return solution.ys[-1, 2]


def run() -> Any:
    """The amount of the product, and its derivatives by the logarithms of the rates."""
    reactions = Robertson(jnp.array([0.04, 3e7, 1e4]))
    amount, gradient = product_made(reactions)
    return amount, gradient.rates * reactions.rates


if __name__ == "__main__":
    print(run())
