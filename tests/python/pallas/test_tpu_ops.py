"""JAX's own kernels for TPUs, compiled, beside the same maths in plain operations on XLA:CPU."""

import importlib

import jax
import jax.numpy as jnp
import numpy as np

from tests.python.ops.checks import Tolerance, assert_matches, normal, run, whole

SOFTMAX = Tolerance(of_largest=32)


def ops(name):
    return importlib.import_module(f"jax.experimental.pallas.ops.tpu.{name}")


def causal(q, k, v):
    scores = jnp.einsum("...qd,...kd->...qk", q, k)
    return jax.nn.softmax(jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -jnp.inf)) @ v


def heads(*shape):
    return normal(*shape) / 8, normal(*shape, seed=1), normal(*shape, seed=2)


def test_matmul():
    x, y = whole(256, 384), whole(384, 128)
    got = run(lambda x, y: ops("matmul").matmul(x, y, block_shape=(128, 128), block_k=128), x, y)
    assert_matches(got, x @ y)


def test_flash_attention_and_its_gradient():
    def with_gradient(fn):
        return lambda *args: (fn(*args), jax.grad(lambda *a: jnp.sin(fn(*a)).sum())(*args))

    args = heads(1, 2, 256, 128)
    got = run(
        with_gradient(lambda *a: ops("flash_attention").flash_attention(*a, causal=True)), *args
    )
    assert_matches(got, run(with_gradient(causal), *args, platform="cpu"), SOFTMAX)


def test_splash_attention():
    splash = ops("splash_attention")
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([splash.CausalMask((256, 256))] * 2)
    )
    args = heads(2, 256, 128)
    assert_matches(run(kernel.__call__, *args), run(causal, *args, platform="cpu"), SOFTMAX)


def test_grouped_matmul():
    x, w, sizes = whole(256, 128), whole(3, 128, 128), np.array([100, 0, 156], np.int32)
    got = run(ops("megablox").gmm, x, w, sizes)
    assert_matches(got, np.concatenate([x[:100] @ w[0], x[100:] @ w[2]]))


def test_paged_attention():
    q = normal(2, 8, 128) / 8
    k, v = (normal(1, 8, 16, 128, seed=seed).astype("bfloat16") for seed in (1, 2))
    lengths, pages = np.array([64, 21], np.int32), np.array([[5, 0, 7, 2], [1, 6, 3, 4]], np.int32)

    def plain(q, k, v, lengths, pages):
        keys, values = (x[0, pages].reshape(2, 64, 128).astype(jnp.float32) for x in (k, v))
        seen = jnp.arange(64) < lengths[:, None, None]
        return jax.nn.softmax(jnp.where(seen, q @ keys.mT, -jnp.inf)) @ values

    def paged(*args):
        return ops("paged_attention").paged_attention(*args, pages_per_compute_block=2)

    args = q, k, v, lengths, pages
    assert_matches(run(paged, *args), run(plain, *args, platform="cpu"), SOFTMAX)
