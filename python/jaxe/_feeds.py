"""Queues between the host and running programs. The other half is src/runtime/core/feed.h."""

import atexit
import ctypes
import functools
import math
import time
import weakref
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np

from jaxe import _library
from jaxe._jax import backend, ordered

# Python handles Ctrl-C only between two waits.
_LONGEST_WAIT = 0.1

_open_feeds: weakref.WeakSet["_Feed"] = weakref.WeakSet()


def _close_all() -> None:
    for feed in list(_open_feeds):
        feed.close()
    try:
        jax.effects_barrier()
    except jax.errors.JaxRuntimeError as error:
        if "feed" in str(error):
            backend.forget_effects()


@functools.cache
def _close_all_at_exit() -> None:
    """That is before JAX's own exit handler, which would wait for programs that wait for us."""
    atexit.register(_close_all)


def _describe(shape: tuple[int, ...], dtype: Any) -> str:
    return f"{np.dtype(dtype).name}{list(shape)}"


class _Feed:
    def __init__(self, like: Any, *, capacity: int = 2, timeout: float | None = 60) -> None:
        """Items have the structure, shapes and types of `like`: arrays or `ShapeDtypeStruct`s.

        Each device's queue holds `capacity` items. Either side waits for the other no longer than
        `timeout` seconds; None is no limit.
        """
        if not isinstance(capacity, int) or not 1 <= capacity < 2**63:
            raise ValueError(f"capacity must be a positive integer, not {capacity!r}")
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must be None or a number of seconds, not {timeout!r}")
        self._tree: Any
        leaves, self._tree = jax.tree.flatten(jax.eval_shape(lambda item: item, like))
        self._types = [jax.ShapeDtypeStruct(leaf.shape, np.dtype(leaf.dtype)) for leaf in leaves]
        self._timeout = math.inf if timeout is None else float(timeout)
        self._bytes = sum(each.size * each.dtype.itemsize for each in self._types)
        self._id = _library.open_feed(self._bytes, capacity, self._timeout)
        self._close = weakref.finalize(self, _library.close_feed, self._id)
        self._close.atexit = False
        _open_feeds.add(self)
        _close_all_at_exit()

    def close(self) -> None:
        """Drops the queued items. Whoever waits for the feed, or uses it later, gets an error."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _leaves(self, item: Any) -> list[Any]:
        leaves, tree = jax.tree.flatten(item)
        if tree != self._tree:
            raise ValueError(f"the feed takes items of the structure {self._tree}, not {tree}")
        for leaf, wanted in zip(leaves, self._types, strict=True):
            given = jax.typeof(leaf)
            # A Python number takes the feed's type, as it would in arithmetic.
            fits = given.weak_type and jax.numpy.result_type(leaf, wanted.dtype) == wanted.dtype
            if given.shape != wanted.shape or (given.dtype != wanted.dtype and not fits):
                raise ValueError(
                    f"the feed takes {_describe(wanted.shape, wanted.dtype)}, "
                    f"not {_describe(given.shape, given.dtype)}"
                )
        return leaves

    def _arrays_in(self, packed: np.ndarray[Any, Any]) -> Iterator[np.ndarray[Any, Any]]:
        offset = 0
        for each in self._types:
            yield np.ndarray(each.shape, each.dtype, packed, offset)
            offset += each.size * each.dtype.itemsize

    def _move(self, puts: bool, packed: Any, device: Any, timeout: float | None) -> None:
        device = device or backend.default_device()
        if not backend.is_ours(device) or device.process_index != device.client.process_index():
            raise ValueError(f"{device} is not a oneAPI device of this process")
        limit = self._timeout if timeout is None else timeout
        deadline, has_moved = time.monotonic() + limit, ctypes.c_bool()
        while True:
            wait = min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT)
            address = packed.ctypes.data
            _library.move_item(self._id, device.local_hardware_id, puts, address, wait, has_moved)
            if has_moved:
                return
            if not time.monotonic() < deadline:
                state = "infeed has been full" if puts else "outfeed has been empty"
                raise TimeoutError(f"on {device}, the {state} for {limit:g} s")


class Infeed(_Feed):
    """Streams items from the host into programs."""

    def put(self, item: Any, device: Any = None, *, timeout: float | None = None) -> None:
        """On the host: queues a copy of `item` for `device`, waiting for room if need be."""
        packed = np.empty(self._bytes, np.uint8)
        for array, leaf in zip(self._arrays_in(packed), self._leaves(item), strict=True):
            array[...] = leaf
        self._move(True, packed, device, timeout)

    def get(self) -> Any:
        """In a program: the next item of the device that it runs on."""
        leaves = ordered.ordered_call("jaxe.infeed", self._id, [], self._types)
        if axes := jax.sharding.get_abstract_mesh().manual_axes:
            leaves = jax.lax.pcast(leaves, axes, to="varying")
        return self._tree.unflatten(leaves)


class Outfeed(_Feed):
    """Streams items out of programs to the host."""

    def put(self, item: Any) -> None:
        """In a program: queues `item`, waiting for room if need be."""
        leaves = zip(self._leaves(item), self._types, strict=True)
        arrays = [jax.numpy.asarray(leaf, each.dtype) for leaf, each in leaves]
        ordered.ordered_call("jaxe.outfeed", self._id, arrays, [])

    def get(self, device: Any = None, *, timeout: float | None = None) -> Any:
        """On the host: the next item from `device`, as NumPy arrays."""
        packed = np.empty(self._bytes, np.uint8)
        self._move(False, packed, device, timeout)
        return self._tree.unflatten(
            np.require(x, requirements="A") for x in self._arrays_in(packed)
        )
