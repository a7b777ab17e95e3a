"""The worst error of some math functions, which come from the driver and so differ by device."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from jaxe._bench.row import Result, Run

_POINTS = 1 << 14


class _Function(NamedTuple):
    exact: Callable[..., Any]
    ranges: tuple[tuple[float, float], ...]  # of each argument's size
    allowed: dict[str, float]  # ulps, by the OpenCL C specification
    is_signed: bool = True


def _both(ulps: float) -> dict[str, float]:
    return {"float32": ulps, "float64": ulps}


_WIDE = (1e-15, 1e15)
_FUNCTIONS = {
    "div": _Function(np.divide, (_WIDE, _WIDE), {"float32": 2.5, "float64": 0.5}),
    "sqrt": _Function(np.sqrt, (_WIDE,), {"float32": 3, "float64": 0.5}, is_signed=False),
    "rsqrt": _Function(lambda x: 1 / np.sqrt(x), (_WIDE,), _both(2), is_signed=False),
    "exp": _Function(np.exp, ((1e-3, 80),), _both(3)),
    "log": _Function(np.log, ((1e-4, 1e4),), _both(3), is_signed=False),
    "sin": _Function(np.sin, ((1e-3, 1e6),), _both(4)),
    "tanh": _Function(np.tanh, ((1e-4, 20),), _both(5)),
    "pow": _Function(np.power, ((1e-2, 1e2), (1e-2, 15)), _both(16), is_signed=False),
    # This reference is itself a float64.
    "erf": _Function(np.vectorize(math.erf), ((1e-4, 5),), {"float32": 16}),
}


def _arguments(function: _Function, dtype: str) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    signs = [1, -1] if function.is_signed else [1]
    sizes = [np.exp(random.uniform(low, high, _POINTS)) for low, high in np.log(function.ranges)]
    return [(size * random.choice(signs, _POINTS)).astype(dtype) for size in sizes]


@np.errstate(all="ignore")
def worst_ulps(got: np.ndarray, exact: np.ndarray) -> float | None:
    """To two decimals, since the reference is rounded too. None if a value is not finite."""
    ulp = np.ldexp(np.longdouble(np.finfo(got.dtype).eps), np.frexp(exact)[1] - 1)
    worst = float((np.abs(got - exact) / ulp).max())
    return round(worst, 2) if np.isfinite(worst) else None


def math_functions(dtype: str) -> Run:
    functions = {name: each for name, each in _FUNCTIONS.items() if dtype in each.allowed}

    def compute(arguments: dict[str, Any], denormal: Any) -> Any:
        return {name: getattr(lax, name)(*arguments[name]) for name in functions}, denormal * 4

    def run(device: Any, _: float) -> Result:
        arguments = {name: _arguments(each, dtype) for name, each in functions.items()}
        denormal = np.full(4, np.finfo(dtype).tiny / 2, dtype)
        with jax.enable_x64(dtype == "float64"):
            on_device = jax.device_put((arguments, denormal), device)
            got, scaled = jax.device_get(jax.jit(compute)(*on_device))
        ulps, faults = {}, []
        for name, each in functions.items():
            exact = each.exact(*(x.astype(np.longdouble) for x in arguments[name]))
            worst = ulps[name] = worst_ulps(got[name], exact)
            if worst is None:
                faults.append(f"{name} gives a value that is not finite")
            elif worst > each.allowed[dtype]:
                faults.append(f"{name} is off by {worst:g} ulp, above {each.allowed[dtype]:g}")
        figures = {"ulps": ulps, "denormals": "kept" if scaled.any() else "flushed"}
        return Result("wrong" if faults else "ok", "; ".join(faults), figures=figures)

    return run
