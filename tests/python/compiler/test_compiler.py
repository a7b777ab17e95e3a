"""The compiler as a whole: clear errors, dumps, and programs without needless copies."""

import inspect
import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.sharding import Mesh, PartitionSpec

from tests.python.compiler.modules import from_text, tool
from tests.python.ops.checks import assert_matches, check, distinct, normal, run, whole


def test_unsupported_custom_call_names_itself_and_the_line():
    def fn(x):
        return jax.ffi.ffi_call("mystery", x, custom_call_api_version=2)(x)

    line = inspect.getsourcelines(fn)[1] + 1
    with pytest.raises(jax.errors.JaxRuntimeError, match=rf'"mystery".*test_compiler\.py:{line}'):
        run(lambda x: lax.fori_loop(0, 3, lambda _, x: jax.jit(fn)(x), x), normal(3))
    check(jnp.negative, normal(3))


def test_unknown_op_is_refused_by_name():
    result = tool(
        "compile",
        from_text("ENTRY e { t = token[] after-all() ROOT r = (f32[2], token[]) infeed(t) }"),
    )
    assert b"does not support infeed" in result.stderr


def test_collectives_on_one_device():
    def fn(x):
        moved = lax.ppermute(x, "i", [(0, 0)]) + lax.ppermute(x, "i", []) + lax.axis_index("i")
        return (
            lax.psum(x, "i")
            + lax.all_gather(moved, "i", tiled=True)
            + lax.psum_scatter(x, "i", tiled=True)
        )

    mesh, rows = Mesh(jax.devices("oneapi")[:1], ("i",)), PartitionSpec("i")
    x = whole(4, 3)
    assert_matches(jax.jit(jax.shard_map(fn, mesh=mesh, in_specs=rows, out_specs=rows))(x), 3 * x)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_ragged_all_to_all_on_one_device_with_more_rows_than_its_offsets_can_count(dtype):
    def fn(*arrays):
        return lax.ragged_all_to_all(*arrays, axis_name="i")

    mesh, rows = Mesh(jax.devices("oneapi")[:1], ("i",)), PartitionSpec("i")
    exchange = jax.jit(jax.shard_map(fn, mesh=mesh, in_specs=rows, out_specs=rows))
    x, want = np.arange(1, 301, dtype="float32"), np.zeros(300, "float32")
    got = exchange(x, want.copy(), *(np.array([value], dtype) for value in (120, 10, 1, 10)))
    want[1:11] = x[120:130]
    assert_matches(got, want)


def test_integer_rounds_to_the_same_bfloat16_as_constant_and_as_argument():
    above_a_tie = np.int32(2**24 + 2**16 + 1)
    narrow = jax.jit(lambda x: x.astype("bfloat16"))
    # Through float32, as XLA:CPU rounds an argument. Its newer versions round a constant directly.
    assert run(lambda x: (narrow(x), narrow(above_a_tie)), above_a_tie) == (2**24, 2**24)


def test_program_whose_only_arrays_are_empty():
    seen = []

    def echo(x):
        seen.append(x.shape)
        return x

    def fn():
        io_callback(echo, jax.ShapeDtypeStruct((0, 2), "float32"), jnp.zeros((0, 2)))

    run(fn)
    jax.effects_barrier()
    assert seen == [(0, 2)]


@pytest.mark.parametrize(
    ("operands", "result", "large"),
    [("bfloat16", "float16", 2.0**40), ("float8_e5m2", "float8_e4m3fn", 1024)],
)
def test_outer_product_of_operands_that_its_result_type_cannot_hold(operands, result, large):
    a, b = (np.full((1, 1), value, jnp.dtype(operands)) for value in (large, 1 / large))
    got = run(lambda a, b: lax.dot(a, b, preferred_element_type=jnp.dtype(result)), a, b)
    assert_matches(got, np.ones((1, 1), jnp.dtype(result)))


@pytest.mark.parametrize("reverse", [False, True])
def test_rows_that_a_loop_does_not_write_keep_their_values(reverse):
    def fill(steps, stride):
        def body(i, rows):
            return rows.at[4 - i * stride if reverse else i * stride].set(i)

        return lax.fori_loop(0, steps, body, jnp.full((5, 3), 9))

    check(lambda: (fill(5, 1), fill(4, 1), fill(5, 0), fill(5, 2)))


@pytest.mark.parametrize(
    ("dtype", "first", "step", "bound"),
    [("int32", 7, -2, 0), ("uint8", 250, 3, 251), ("int8", 120, 5, 126)],
)
def test_counters_that_step_past_their_bound_or_wrap(dtype, first, step, bound):
    def count():
        goes_on = (lambda s: s[0] > bound) if step < 0 else (lambda s: s[0] < bound)
        return lax.while_loop(
            goes_on, lambda s: (s[0] + step, s[1] + 1), (jnp.array(first, dtype), 0)
        )

    check(count)


@pytest.mark.parametrize("steps", [6, 7])
def test_stencils_that_cannot_work_in_place(steps):
    def step(_, state):
        heat, before, now = state
        return jnp.roll(heat, 1, 0) - heat[:, ::-1], now, jnp.roll(now, 1, 1) - before

    check(lambda x: lax.fori_loop(0, steps, step, (x, jnp.zeros_like(x), x)), whole(300, 200))


def test_donated_arguments_may_trade_places():
    check(
        lambda a, b, c: (b, c.at[1].set(a[0]), a),
        *(distinct(4, 5, seed=i) for i in range(3)),
        donate_argnums=(0, 1, 2),
    )


def test_rematerialisation_saves_memory():
    def temporary_bytes(wrap):
        def loss(x):
            for _ in range(8):
                x = wrap(lambda x: jnp.tanh(jnp.tanh(x @ x) @ x) @ x)(x)
            return x.sum()

        return (
            jax.jit(jax.grad(loss))
            .lower(normal(64, 64))
            .compile()
            .memory_analysis()
            .temp_size_in_bytes
        )

    assert temporary_bytes(jax.checkpoint) < 0.7 * temporary_bytes(lambda layer: layer)


DECODE = """
import jax, jax.numpy as jnp
def decode(cache, x, weights):
    def step(i, state):
        cache, x = state
        cache = cache.at[i].set(x @ weights)
        return cache, jnp.tanh(cache.sum(0))
    return jax.lax.fori_loop(0, 300, step, (cache, x))
ones = jnp.ones((300, 300))
jax.jit(decode, donate_argnums=(0, 1)).lower(ones, ones[0], ones).compile()
"""


def test_dumps_show_each_stage_and_a_loop_without_copies(tmp_path):
    subprocess.run(
        [sys.executable, "-c", DECODE], env={**os.environ, "JAXE_DUMP_DIR": tmp_path}, check=True
    )
    (folder,) = tmp_path.glob("jit_decode.*")
    stages = [path.stem[3:] for path in sorted(folder.glob("*.hlo"))]
    assert stages[:4] == ["imported", "inline", "routines", "expand"]
    assert stages[-2:] == ["fuse", "schedule"]
    _, _, loop = (folder / "plan.txt").read_text().partition("repeat 300")
    assert not re.search(r"^ *copy ", loop, re.MULTILINE)
    kernels = re.findall(r"(\w+) <", loop)
    assert kernels
    assert all((folder / f"{kernel}.cl").exists() for kernel in kernels)
