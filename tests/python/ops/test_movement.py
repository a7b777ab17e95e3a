from itertools import permutations

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import check, check_numpy, distinct, whole

SHAPES = [(3, 4, 5), (1, 17, 8), (61, 67, 35)]
DTYPES = ["bool", "int8", "bfloat16", "float16", "float64", "complex64"]


@pytest.mark.sample
@pytest.mark.parametrize("shape", SHAPES)
def test_every_transposition(shape):
    check_numpy(lambda _, x: [x.transpose(p) for p in permutations(range(3))], distinct(*shape))


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (64, 128), (513, 257), (2, 70_001)])
def test_matrix_transposition_beside_its_source(shape):
    check_numpy(lambda _, x, y: (x.T + y, x * 2), distinct(*shape), distinct(*shape[::-1]))


@pytest.mark.parametrize("shape", SHAPES)
def test_reshapes_between_transpositions(shape):
    a, b, c = shape

    def shuffle(_, x):
        return [
            x.transpose(2, 0, 1).reshape(a, b * c),
            x.reshape(c, b, a).transpose(1, 2, 0).reshape(-1),
            x.reshape(b, -1).T.reshape(a * b, c).T[::2],
        ]

    check_numpy(shuffle, distinct(*shape))


@pytest.mark.parametrize("shape", SHAPES)
def test_slices_and_reversals(shape):
    def views(_, x):
        plain = [x[1:], x[:, 1:-1, 2:], x[..., ::2], x[::2, 1::3, 1::2], x[-1, 2], x[:, 2:2]]
        return plain, x[::-1], x[..., ::-1], x[::-1, ::-2, ::-3][:, 1:].T

    check_numpy(views, distinct(*shape))


@pytest.mark.sample
@pytest.mark.parametrize("shape", SHAPES)
def test_concatenation(shape):
    def join(xp, x, y):
        along_each = [xp.concatenate([x, y, x], axis) for axis in range(3)]
        uneven = xp.concatenate([x[..., :1], y[..., :0], y[..., 1:] * 2, x[..., :3]], -1)
        return along_each, uneven, xp.stack([x, y], -1), xp.roll(x, (1, -3), (1, 2))

    check_numpy(join, distinct(*shape), distinct(*shape, seed=1))


def test_concatenation_of_many_pieces():
    pieces = [distinct(2, 1 + n % 5, seed=n) for n in range(300)]
    check_numpy(lambda xp, pieces: xp.concatenate(pieces, 1), pieces)


@pytest.mark.parametrize("shape", [(3, 5), (1, 16), (301, 411)])
def test_edge_negative_and_interior_padding(shape):
    configurations = [
        [(1, 2, 0), (3, 4, 0)],
        [(0, 0, 0), (-1, -2, 0)],
        [(0, 0, 1), (0, 0, 2)],
        [(-1, 2, 2), (9, -3, 1)],
    ]
    check(lambda x, v: [lax.pad(x, v, c) for c in configurations], distinct(*shape), np.float32(-7))


def test_padding_surrounds_the_result_of_a_fused_function():
    def padded(xp, x):
        return xp.pad(x + 1, 2, constant_values=9) * 2, xp.pad(x[:0], 1), xp.pad(x, 3, "reflect")

    check_numpy(padded, distinct(5, 13))


@pytest.mark.parametrize("shape", [(5, 9), (403, 387)])
def test_stencil(shape):
    def laplacian(xp, u):
        p = xp.pad(u, 1)
        return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u

    check_numpy(lambda xp, u: laplacian(xp, laplacian(xp, u)), whole(*shape))


@pytest.mark.parametrize("shape", SHAPES)
def test_iotas_and_broadcasts(shape):
    def generate(x):
        iotas = [lax.broadcasted_iota(t, shape, d) for d, t in enumerate(["int8", "int32", "f4"])]
        spread = [lax.broadcast_in_dim(x[:, 0], (shape[0], 3, shape[2], 2), (0, 2))]
        return iotas, spread, jnp.tril(x), jnp.repeat(x, 3, 2), jnp.tile(x, (1, 2, 2))

    check(generate, distinct(*shape))


@pytest.mark.parametrize("dtype", DTYPES)
def test_movement_of_other_widths(dtype):
    def move(xp, x):
        return x.T, x[::-1, 1::2], xp.pad(x, 1), xp.concatenate([x, x[:, :3]], 1)

    check_numpy(move, whole(19, 37, dtype=dtype))


def test_constants_and_unchanged_arguments_as_results():
    table = distinct(40, 50)

    def results(xp, x):
        twice = x * 2
        return x, x, twice, twice, x.reshape(-1), xp.asarray(table), table[:3, :7] + x, xp.ones(5)

    check_numpy(results, distinct(3, 7))
