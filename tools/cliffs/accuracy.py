"""Judges results by their distance from float64, beside XLA:CPU's own distance."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

FACTOR = 4
EPSILONS = 4


class Results(NamedTuple):
    """One output of a program, for one draw of its data."""

    ours: np.ndarray
    theirs: np.ndarray
    exact: np.ndarray


def fault(draws: Iterable[Sequence[Results]]) -> str | None:
    """What is wrong with the outputs, if anything, with the kind of fault on the first line.

    By luck XLA:CPU's error in an output of few elements can be tiny, and so can a sum that cancels.
    So further draws are taken while an error looks too large, and all count together.
    """
    squares, report = np.zeros(()), None
    for outputs in draws:
        for position, results in enumerate(outputs):
            if mismatch := _mismatch(results):
                return f"{mismatch} in result {position}"
        squares = squares + np.array([_squares(results) for results in outputs])
        report = None
        for position, (ours, theirs, size, slack) in enumerate(np.sqrt(squares)):
            if not ours <= FACTOR * theirs + slack:
                report = (
                    f"wrong {outputs[position].theirs.dtype} values\nan error of "
                    f"{ours / (size or 1):.1e} against XLA:CPU's {theirs / (size or 1):.1e} "
                    f"in result {position}"
                )
        if not report:
            break
    return report


def _mismatch(results: Results) -> str | None:
    ours, theirs, exact = results
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        got, want = (f"{x.dtype}{list(x.shape)}" for x in (ours, theirs))
        return f"wrong type\ngot {got}, want {want}"
    if np.isfinite(ours).all() and np.isfinite(exact).all():
        return None
    # Where the narrow type overflows on XLA:CPU alone, either answer is right.
    differ = (_kind(ours) != _kind(exact)) & (_kind(theirs) == _kind(exact))
    return f"wrong NaNs or infinities\n{differ.sum()} elements" if differ.any() else None


def _kind(x: np.ndarray) -> np.ndarray:
    return np.select([np.isnan(x), x == math.inf, x == -math.inf], [1, 2, 3])


def _squares(results: Results) -> list[float]:
    """The squared norms of both errors, of the exact result, and of the error that is free."""
    info = jnp.finfo(results.theirs.dtype)
    ours, theirs, exact = (x.ravel() for x in results)
    if not (finite := np.isfinite(theirs) & np.isfinite(exact)).all():
        ours, theirs, exact = ours[finite], theirs[finite], exact[finite]
    # Not with BLAS, whose spinning threads would disturb the timing.
    errors = (ours.astype(np.float64) - exact, theirs.astype(np.float64) - exact)
    norms = [float(np.square(x).sum()) for x in (*errors, exact)]
    underflow = max(float(info.smallest_subnormal), float(np.finfo(np.float32).tiny))
    return [*norms, (EPSILONS * float(info.eps)) ** 2 * norms[-1] + underflow**2 * exact.size]
