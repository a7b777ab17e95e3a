"""jaxe.profile."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxe


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(i for i, line in enumerate(lines) if text in line)}"


@pytest.mark.sample
def test_names_the_op_and_its_line_and_counts_its_work(capsys):
    def layer(a, b):
        with jax.named_scope("projection"):
            product = a @ b
        return jnp.sort(product)

    kernels = jaxe.profile(jax.jit(layer), jnp.ones((64, 128)), b=jnp.ones((128, 32)))

    (product,) = [kernel for kernel in kernels if "projection/dot_general" in kernel.op]
    assert product.source == line_of(layer, "a @ b")
    assert product.calls == 1
    assert product.flops == pytest.approx(2 * 64 * 128 * 32, rel=0.05)
    assert product.bytes == 4 * (64 * 128 + 128 * 32 + 64 * 32)
    assert product.seconds > 0
    assert product.roofline > 0
    assert line_of(layer, "jnp.sort") in [kernel.source for kernel in kernels]
    assert kernels == sorted(kernels, key=lambda kernel: -kernel.seconds)
    (row,) = [line for line in capsys.readouterr().out.splitlines() if product.op in line]
    assert product.name[:9] in row
    assert "57.3 kB" in row
    assert product.source.rpartition("/")[2] in row


def test_adds_up_the_calls_of_one_run():
    double = jax.jit(lambda x: x * 2)
    (kernel,) = jaxe.profile(lambda x: double(double(double(x))), jnp.ones(1000))
    assert (kernel.calls, kernel.bytes) == (3, 3 * 8000)


def test_calls_a_function_that_donates_once():
    x = jnp.ones(1000)
    (kernel,) = jaxe.profile(jax.jit(lambda x: x + 1, donate_argnums=0), x)
    assert kernel.calls == 1
    assert x.is_deleted()


def test_says_when_nothing_ran_on_the_device(capsys):
    x = jax.device_put(np.ones(3, np.float32), jax.devices("cpu")[0])
    assert jaxe.profile(jax.jit(jnp.sin), x) == []
    assert "Nothing ran on a oneAPI device" in capsys.readouterr().out


def test_passes_on_the_functions_error():
    with pytest.raises(ZeroDivisionError):
        jaxe.profile(lambda: 1 / 0)


def test_refuses_what_it_cannot_run():
    with pytest.raises(TypeError, match="takes a function"):
        jaxe.profile(jnp.ones(3))
    with pytest.raises(TypeError, match="inside jit"):
        jax.jit(lambda x: jaxe.profile(jnp.sin, x))(1.0)
