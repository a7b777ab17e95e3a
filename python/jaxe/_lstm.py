"""`jax.experimental.rnn.lstm` in plain operations. JAX has it only as a call of cuDNN or MIOpen."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import rnn

_OPTIONS = ("input_size", "hidden_size", "num_layers", "dropout", "bidirectional", "precision")


def _check_shapes(**shapes: tuple[Array, tuple[int, ...]]) -> None:
    for name, (array, shape) in shapes.items():
        if array.shape != shape:
            raise ValueError(f"the LSTM's {name} must have the shape {shape}, not {array.shape}")


def _step(
    recurrent: Array, precision: Any, state: tuple[Array, Array], inputs: tuple[Array, Array]
) -> tuple[tuple[Array, Array], Array]:
    """Past the end of its sequence, a row keeps its state and puts out zeros."""
    (h, c), (projected, is_inside) = state, inputs
    i, f, g, o = jnp.split(projected + jnp.matmul(h, recurrent.T, precision=precision), 4, axis=1)
    new_c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    new_h = jax.nn.sigmoid(o) * jnp.tanh(new_c)
    state = jnp.where(is_inside, new_h, h), jnp.where(is_inside, new_c, c)
    return state, jnp.where(is_inside, new_h, 0)


@partial(jax.jit, static_argnames=_OPTIONS)
def lstm(
    x: Array,
    h_0: Array,
    c_0: Array,
    weights: Array,
    seq_lengths: Array,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    precision: Any = None,
) -> tuple[Array, Array, Array]:
    if dropout and num_layers > 1:  # it acts between layers only
        raise NotImplementedError(
            "jaxe's LSTM has no dropout, whose masks are cuDNN's own. Call it once for each layer, "
            "and apply dropout between the calls."
        )
    if x.ndim != 3:
        raise ValueError(f"the LSTM's x must have the shape (batch, time, input), not {x.shape}")
    (batch, steps, _), directions = x.shape, 2 if bidirectional else 1
    sizes = input_size, hidden_size, num_layers, bidirectional
    state_shape = num_layers * directions, batch, hidden_size
    _check_shapes(
        x=(x, (batch, steps, input_size)),
        h_0=(h_0, state_shape),
        c_0=(c_0, state_shape),
        weights=(weights, (rnn.get_num_params_in_lstm(*sizes),)),
        seq_lengths=(seq_lengths, (batch,)),
    )
    dtype = jnp.result_type(x, h_0, c_0, weights)
    w_ih, w_hh, b_ih, b_hh = rnn.unpack_lstm_weights(weights.astype(dtype), *sizes)
    is_inside = (jnp.arange(steps, dtype=seq_lengths.dtype)[:, None] < seq_lengths[None])[..., None]
    # Padding may hold anything, and a NaN there would reach the gradients.
    y = jnp.where(is_inside, x.swapaxes(0, 1).astype(dtype), 0)
    states = []
    for layer in range(num_layers):
        outputs = []
        for direction in range(directions):
            k = layer * directions + direction
            bias = (b_ih[k] + b_hh[k])[None, None]
            state, output = lax.scan(
                partial(_step, w_hh[k], precision),
                (h_0[k].astype(dtype), c_0[k].astype(dtype)),
                (jnp.einsum("tbi,gi->tbg", y, w_ih[k], precision=precision) + bias, is_inside),
                reverse=direction == 1,
            )
            states.append(state)
            outputs.append(output)
        y = jnp.concatenate(outputs, axis=2)
    h_n, c_n = (jnp.stack(each) for each in zip(*states, strict=True))
    return y.swapaxes(0, 1).astype(x.dtype), h_n.astype(h_0.dtype), c_n.astype(c_0.dtype)
