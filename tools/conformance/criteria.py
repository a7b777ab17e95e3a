"""When a harness's results count as right.

Most are compared with XLA:CPU's. Where a result is not unique, as the signs of eigenvectors are
not, the equations that define it are checked instead.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tools.compare import EQUAL, Tolerance

ROUNDED_ONCE = Tolerance(of_element=4)
MATH_FUNCTION = Tolerance(of_element=16)
# A complex power is exp(w log z), which magnifies the logarithm's rounding by the size of w log z.
COMPLEX_POWER = Tolerance(of_element=64)
SUM = Tolerance(of_element=4, of_largest=4)
ITERATIVE = Tolerance(of_largest=200)

_GROUPS_BY_TOLERANCE = {
    ROUNDED_ONCE: "div mul rsqrt sqrt abs sign random_uniform",
    MATH_FUNCTION: """acos acosh asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt cos cosh erf
        erf_inv erfc exp expm1 integer_pow log log1p logistic pow sin sinh tan tanh cumprod
        reduce_prod reduce_window_mul scatter_mul acospi asinpi cospi exp2 log2 sinpi tanpi""",
    SUM: """conv_general_dilated cumlogsumexp cumsum digamma dot_general fft lgamma reduce
        reduce_sum reduce_window_add scatter_add select_and_scatter_add""",
    ITERATIVE: """cholesky custom_linear_solve eig eigh igamma igammac lu qr random_gamma
        regularized_incomplete_beta svd triangular_solve tridiagonal_solve""",
}
TOLERANCES = {group: t for t, groups in _GROUPS_BY_TOLERANCE.items() for group in groups.split()}

# XLA:CPU's double-precision log1p, which these use, can be tens of epsilons off. NumPy decides.
NUMPY_FUNCTIONS = {"atanh": np.arctanh, "log": np.log}

# Each takes the harness's parameters, its operand, our results and XLA:CPU's, all widened, and
# gives the two sides of each equation.
Equations = dict[str, tuple[np.ndarray, np.ndarray]]
Definition = Callable[[dict[str, Any], np.ndarray, Any, Any], Equations]


def comparable(harness: Any, args: list[Any], got: Any, want: Any) -> tuple[Any, Any, Tolerance]:
    """Two pytrees that agree, to the tolerance, if `got` is right."""
    tolerance = TOLERANCES.get(harness.group_name, EQUAL)
    if harness.group_name in NUMPY_FUNCTIONS and jnp.finfo(want.dtype).bits == 64:
        with np.errstate(all="ignore"):
            return got, NUMPY_FUNCTIONS[harness.group_name](args[0]), tolerance
    if harness.group_name == "pow" and np.iscomplexobj(want):
        return got, want, COMPLEX_POWER
    if harness.group_name == "sort" and not harness.params["is_stable"] and len(args) > 1:
        return _ties_in_order(harness.params, got), _ties_in_order(harness.params, want), tolerance
    definition = DEFINITIONS.get(harness.group_name)
    if definition is None or _types(got) != _types(want):
        return got, want, tolerance
    equations = definition(harness.params, *jax.tree.map(_widen, (args[0], got, want)))
    dtype = jnp.result_type(args[0].dtype, np.complex64)
    left, right = ({k: v[side].astype(dtype) for k, v in equations.items()} for side in (0, 1))
    return left, right, tolerance


def _ties_in_order(params: dict[str, Any], arrays: Any) -> Any:
    """An unstable sort's keys as they are, and its rows in an order that leaves no ties."""
    axis = params["dimension"]
    order = np.lexsort([_widen(array).real for array in reversed(arrays)], axis)
    return arrays[: params["num_keys"]], [np.take_along_axis(a, order, axis) for a in arrays]


def _types(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)


def _widen(x: np.ndarray) -> np.ndarray:
    return np.asarray(x).astype(np.complex128) if jnp.issubdtype(x.dtype, jnp.inexact) else x


def _adjoint(a: np.ndarray) -> np.ndarray:
    return a.conj().swapaxes(-1, -2)


def _orthonormal_columns(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gram = _adjoint(q) @ q
    return gram, np.broadcast_to(np.eye(q.shape[-1]), gram.shape)


def _cholesky(_params: dict[str, Any], _a: np.ndarray, got: Any, want: Any) -> Equations:
    return {"L": (np.tril(got), np.tril(want))}  # the primitive leaves the rest unspecified


def _qr(_params: dict[str, Any], a: np.ndarray, got: Any, _want: Any) -> Equations:
    q, r = got
    return {"QR = A": (q @ r, a), "Q*Q = I": _orthonormal_columns(q), "R upper": (r, np.triu(r))}


def _lu(_params: dict[str, Any], a: np.ndarray, got: Any, _want: Any) -> Equations:
    lu, pivots, permutation = got
    rows, rank = a.shape[-2], min(a.shape[-2:])
    lower, upper = np.tril(lu, -1)[..., :rank] + np.eye(rows, rank), np.triu(lu)[..., :rank, :]
    swapped = np.broadcast_to(np.arange(rows), permutation.shape).copy()
    for *batch, row in np.ndindex(pivots.shape):
        order, other = swapped[tuple(batch)], pivots[(*batch, row)]
        order[[row, other]] = order[[other, row]]
    return {
        "LU = PA": (lower @ upper, np.take_along_axis(a, permutation[..., None], -2)),
        "the pivots give P": (swapped, permutation),
    }


def _svd(params: dict[str, Any], a: np.ndarray, got: Any, want: Any) -> Equations:
    equations = {"values": (got[0], want[0])}
    if params["compute_uv"]:
        s, u, vh = got
        rank = s.shape[-1]
        equations["USV* = A"] = (u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :], a
        equations["U*U = I"] = _orthonormal_columns(u)
        equations["V*V = I"] = _orthonormal_columns(_adjoint(vh))
    return equations


def _eigh(params: dict[str, Any], a: np.ndarray, got: Any, want: Any) -> Equations:
    v, w = got
    half = np.tril(a, -1) if params["lower"] else np.triu(a, 1)
    hermitian = half + _adjoint(half) + a.real * np.eye(a.shape[-1])
    return {
        "values": (w, want[1]),
        "AV = VW": (hermitian @ v, v * w[..., None, :]),
        "V*V = I": _orthonormal_columns(v),
    }


def _eig(params: dict[str, Any], a: np.ndarray, got: Any, want: Any) -> Equations:
    w, *vectors = got
    equations = {
        "real parts": (np.sort(w.real), np.sort(want[0].real)),
        "imaginary parts": (np.sort(w.imag), np.sort(want[0].imag)),
    }
    for side, matrix, values in (("left", _adjoint(a), w.conj()), ("right", a, w)):
        if params[f"compute_{side}_eigenvectors"]:
            v = vectors.pop(0)
            equations[f"{side} vectors"] = matrix @ v, v * values[..., None, :]
            equations[f"{side} norms"] = np.linalg.norm(v, axis=-2), np.ones(w.shape)
    return equations


def _approx_top_k(_params: dict[str, Any], a: np.ndarray, got: Any, want: Any) -> Equations:
    values, indices = got  # among equal values any index will do
    return {"values": (values, want[0]), "indices": (np.take_along_axis(a, indices, -1), values)}


DEFINITIONS: dict[str, Definition] = {
    "approx_top_k": _approx_top_k,
    "cholesky": _cholesky,
    "eig": _eig,
    "eigh": _eigh,
    "lu": _lu,
    "qr": _qr,
    "svd": _svd,
}
