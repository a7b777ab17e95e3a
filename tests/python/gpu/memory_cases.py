"""jaxe.memory on two devices that can share memory. test_memory.py runs these on each driver."""

import ast
import os
import signal
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxe import memory
from jaxe.memory import Kind

PEER = """
import os, signal, sys, numpy as np
from jaxe import memory
for line in sys.stdin:
    try:
        print(repr(eval(line)), flush=True)
    except Exception as error:
        print(repr(type(error).__name__), flush=True)
"""


class Peer:
    """Another process. Calling it gives the value of an expression, or its exception's name."""

    def __init__(self):
        self.process = subprocess.Popen(
            [sys.executable, "-c", PEER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __call__(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return ast.literal_eval(self.process.stdout.readline())

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def peer():
    started = Peer()
    yield started
    started.kill()


def counting(count=1000):
    return (jnp.arange(count, dtype=jnp.int32) * 2).block_until_ready()


def test_devices_are_those_of_jax():
    devices = memory.devices()
    assert [device.id for device in devices] == [device.id for device in jax.devices()]
    assert len({device.node_id for device in devices}) == 2
    assert all(device.platform and device.device and device.context for device in devices)


@pytest.mark.parametrize("kind", [Kind.DEVICE, Kind.REGISTERED_HOST, Kind.SHARED])
def test_allocations_are_classified_and_copied_across_devices(kind):
    address = memory.allocate(4000, kind, device=1)
    assert memory.query(address + 3999) == (kind, 1, address, 4000)
    host = np.zeros(1000, np.int32)
    memory.copy(address, counting(), 4000)
    memory.copy(host.ctypes.data, address, 4000)
    np.testing.assert_array_equal(host, counting())
    with pytest.raises(ValueError, match="does not fit"):
        memory.copy(address + 1, host.ctypes.data, 4000)
    memory.free(address)
    assert memory.query(address).kind == Kind.UNREGISTERED_HOST
    with pytest.raises(ValueError, match="did not come from"):
        memory.free(address)


def test_bad_requests_are_refused():
    with pytest.raises(MemoryError):
        memory.allocate(1 << 60)
    for size, kind, device in [(-1, 2, 0), (8, 0, 0), (8, 2, 2)]:
        with pytest.raises(ValueError, match=r"bytes|kind|id 2"):
            memory.allocate(size, Kind(kind), device)
    with pytest.raises(ValueError, match="can be exported"):
        memory.export(np.zeros(9).ctypes.data)


def test_the_users_memory_is_registered_once():
    host = np.zeros(8192, np.uint8)
    start = host.ctypes.data + 100
    memory.register(start, 200)
    assert memory.query(start + 199) == (Kind.REGISTERED_HOST, None, start, 200)
    assert memory.query(start + 200) == (Kind.UNREGISTERED_HOST, None, None, 0)
    for offset, size in [(199, 5), (-50, 51), (-50, 500)]:
        with pytest.raises(ValueError, match="overlaps"):
            memory.register(start + offset, size)
    memory.unregister(start)
    assert memory.query(start).kind == Kind.UNREGISTERED_HOST


def test_an_array_is_a_block_of_the_pool_and_hooks_see_it_return():
    _neighbour, array = counting(), counting()
    address = array.unsafe_buffer_pointer()
    assert memory.query(address + 3999) == (Kind.DEVICE, 0, address, 4096)
    freed = []
    with memory.free_hook(lambda *block: freed.append(block)):
        array.delete()
    assert freed == [(address, 4096)]


def test_another_process_reads_an_array_without_a_copy(peer):
    _neighbour, array = counting(), counting()
    address = peer(f"(mapping := memory.Mapping({memory.export(array)})).address")
    assert peer("(view := mapping.array((1000,), 'int32')).unsafe_buffer_pointer()") == address
    assert peer("int(view.sum())") == 999_000
    one = np.ones(1, np.int32)
    memory.copy(array.unsafe_buffer_pointer(), one.ctypes.data, 4)
    assert peer("mapping.close() or int(view.sum())") == 999_001
    assert peer("view.delete()") is None


def test_a_mapped_array_is_neither_donated_nor_reused(peer):
    increment = jax.jit(lambda x: x + 1, donate_argnums=0)
    array = counting()
    address, handle = array.unsafe_buffer_pointer(), memory.export(array)
    peer(f"(mapping := memory.Mapping({handle})).size")
    freed = []
    with memory.free_hook(lambda base, _: freed.append(base)):
        later = [increment(array), *(counting() + 7 for _ in range(70))]
        assert address not in [each.unsafe_buffer_pointer() for each in later] + freed
        assert peer("int(mapping.array((1000,), 'int32').sum())") == 999_000
        peer("mapping.close()")
        assert address in freed
    assert peer(f"memory.Mapping({handle})") == "LookupError"


def test_an_unmapped_array_is_donated_and_its_handle_turns_stale(peer):
    array = counting()
    address, handle = array.unsafe_buffer_pointer(), memory.export(array)
    visit = f"((mapping := memory.Mapping({handle})).address, mapping.close())"
    assert peer(visit) == peer(visit)
    assert peer("memory.query(mapping.address).kind == memory.Kind.DEVICE")  # still cached
    assert jax.jit(jnp.negative, donate_argnums=0)(array).unsafe_buffer_pointer() == address
    assert peer(visit) == "LookupError"
    assert peer("memory.query(mapping.address).device") is None


def test_a_process_that_dies_lets_go_and_its_handles_turn_stale():
    mortal = Peer()
    address = memory.allocate(64)
    mortal(f"memory.Mapping({memory.export(address)}).size")
    handle = mortal("memory.export(memory.allocate(64))")
    freed = threading.Event()
    with memory.free_hook(lambda base, _: base == address and freed.set()):
        memory.free(address)
        assert not freed.is_set()
        mortal.kill()
        assert freed.wait(60)
    with pytest.raises(LookupError, match="has ended"):
        memory.Mapping(handle)


def test_a_forked_child_does_not_keep_its_parents_handles_alive():
    parent = Peer()
    handle = parent("memory.export(memory.allocate(64))")
    with memory.Mapping(handle):
        child = parent("os.fork() or signal.pause()")
    try:
        parent.process.kill()
        parent.process.wait()
        with pytest.raises(LookupError, match="has ended"):
            memory.Mapping(handle)
    finally:
        os.kill(child, signal.SIGKILL)
        parent.kill()


def test_a_damaged_handle_is_refused():
    array = counting()
    handle = memory.export(array)
    flipped = [handle[:i] + bytes([handle[i] ^ 1]) + handle[i + 1 :] for i in range(len(handle))]
    for damaged in [b"", handle[:-1], bytes(len(handle)), *flipped]:
        with pytest.raises(ValueError, match="malformed"):
            memory.Mapping(damaged)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_cannot_map_a_handle(peer):
    array = counting()
    peer("len(memory.devices()), os.seteuid(65534)")
    outcome = peer(f"memory.Mapping({memory.export(array)}).size")
    peer("os.seteuid(0)")
    assert outcome == "PermissionError"
