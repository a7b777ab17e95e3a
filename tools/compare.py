"""Compares results with those of a reference, element by element."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

SHOWN_ELEMENTS = 4


class Tolerance(NamedTuple):
    """Errors allowed in a float, in units of its dtype's epsilon. All else must be equal."""

    of_element: float = 0  # relative to the element
    of_largest: float = 0  # relative to the array's largest element, for sums that cancel
    signed_zeros: bool = False


IDENTICAL = Tolerance(signed_zeros=True)
EQUAL = Tolerance()


def to_host(tree: Any) -> Any:
    """The same pytree of NumPy arrays, with PRNG keys as their data."""

    def convert(leaf: Any) -> np.ndarray:
        is_key = isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return np.array(jax.random.key_data(leaf) if is_key else leaf)

    return jax.tree.map(convert, tree)


def difference(got: Any, want: Any, tolerance: Tolerance) -> str | None:
    """Describes how two pytrees of arrays differ, with the kind of fault on the first line."""
    got_leaves, got_structure = jax.tree.flatten_with_path(to_host(got))
    want_leaves, want_structure = jax.tree.flatten_with_path(to_host(want))
    if str(got_structure) != str(want_structure):
        return f"wrong structure\ngot {got_structure}, want {want_structure}"
    reports = [
        f"{report} in result{jax.tree_util.keystr(path)}"
        for (path, got_leaf), (_, want_leaf) in zip(got_leaves, want_leaves, strict=True)
        if (report := _array_difference(got_leaf, want_leaf, tolerance))
    ]
    return "\n".join(reports) or None


def _array_difference(got: np.ndarray, want: np.ndarray, tolerance: Tolerance) -> str | None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"wrong type\ngot {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
    inexact = jnp.issubdtype(want.dtype, jnp.inexact)
    wrong = np.argwhere(~_close(got, want, tolerance) if inexact else got != want)
    if not len(wrong):
        return None
    shown = "".join(
        f"  at {index}: got {got[tuple(index)]}, want {want[tuple(index)]}\n"
        for index in wrong[:SHOWN_ELEMENTS].tolist()
    )
    return f"wrong {want.dtype} values\n{shown}  {len(wrong)} of {list(want.shape)} differ"


@np.errstate(all="ignore")
def _close(got: np.ndarray, want: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    info = jnp.finfo(want.dtype)
    got, want = got.astype(np.complex128), want.astype(np.complex128)
    size = np.where(np.isfinite(want), np.abs(want), 0)
    allowed = tolerance.of_element * size + tolerance.of_largest * size.max(initial=0)
    allowed = allowed * float(info.eps)
    if tolerance.of_element or tolerance.of_largest:
        allowed = allowed + _denormal_error(info)
    close = np.ones(want.shape, bool)
    for g, w in ((got.real, want.real), (got.imag, want.imag)):
        same = (g == w) | (np.abs(g - w) <= allowed)
        if tolerance.signed_zeros:
            same &= np.signbit(g) == np.signbit(w)
        close &= same | (np.isnan(g) & np.isnan(w))
    return close


def _denormal_error(info: Any) -> float:
    """Narrow denormals may be one step off. XLA:CPU flushes the smaller ones to zero."""
    if float(info.tiny) <= float(np.finfo(np.float32).tiny):
        return float(info.tiny)
    return float(info.smallest_subnormal)
