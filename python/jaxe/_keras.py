"""Corrects the path that Keras's LSTM takes on a "gpu", without importing Keras."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax.numpy as jnp

from jaxe._jax import cuda
from jaxe._jax.patching import intercept, when_imported


def _lstm(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """With `go_backwards`, Keras 3.16 returns the sequence in the opposite order to its own loop.

    `Bidirectional` then merges the wrong steps. A forward pass over flipped inputs is always right.
    """
    call = inspect.signature(stock).bind(*args, **kwargs)
    given = call.arguments
    if given.get("go_backwards") and given.get("mask") is None and cuda.lstm_is_ours():
        given.update(inputs=jnp.flip(given["inputs"], axis=1), go_backwards=False)
    return stock(*call.args, **call.kwargs)


def _correct(rnn: ModuleType) -> None:
    if hasattr(rnn, "lstm"):
        intercept(rnn.lstm, _lstm)


def install() -> None:
    when_imported("keras.src.backend.jax.rnn", _correct)
