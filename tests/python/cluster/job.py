"""What each process of the tests' jobs runs: the functions that its arguments name, in turn."""

import ctypes
import os
import signal
import sys
import time

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import NamedSharding, P, lax
from jax._src import dispatch, distributed
from jax.experimental import multihost_utils
from numpy.testing import assert_array_equal

Failure = jax.errors.JaxRuntimeError


def restart(**settings):
    """A new client reads the settings again, and forms a new job."""
    dispatch.runtime_tokens.clear()  # or their failures would be raised again
    jax.extend.backend.clear_backends()
    for name in ("JAXE_IPC", "JAXE_MPI_GPU_AWARE", "JAXE_PEER_TIMEOUT", "JAXE_TARGET"):
        os.environ.pop(name, None)
    os.environ.update(settings)
    jax.devices()


def barrier(name):
    distributed.global_state.client.wait_at_barrier(name, 300_000)


def on_each(fn, rows):
    """`fn` of each device's row. Neighbours in the mesh are in different processes."""
    mesh = jax.sharding.Mesh(np.array(jax.devices())[[0, 2, 3, 1]], ("i",))
    x = jax.make_array_from_callback(rows.shape, NamedSharding(mesh, P("i")), rows.__getitem__)
    fn = jax.shard_map(fn, mesh=mesh, in_specs=P("i"), out_specs=P("i"), check_vma=False)
    return jax.block_until_ready(jax.jit(fn)(x))


def check_shards(array, expected):
    assert len(array.addressable_shards) == 2
    for shard in array.addressable_shards:
        assert_array_equal(shard.data, expected[shard.index])


def total(columns=3):
    return on_each(lambda x: lax.psum(x, "i"), np.ones((4, columns), np.float32))


def descriptions():
    me, devices = jax.process_index(), jax.devices()
    assert [(d.id, d.process_index, d.local_id) for d in devices] == [
        (0, 0, 0),
        (1, 0, 1),
        (2, 1, 0),
        (3, 1, 1),
    ]
    assert jax.local_devices() == devices[2 * me : 2 * me + 2]
    other = devices[2 - 2 * me]
    assert (other.partition_index, other.process_index_in_partition) == (0, 1 - me)
    assert (other.device_kind, other.core_count) == (devices[0].device_kind, devices[0].core_count)
    with pytest.raises(Exception, match="addressable"):
        other.memory_stats()
    own = jnp.arange(3) + me
    assert own.device == devices[2 * me]
    assert np.from_dlpack(own).tolist() == [me, me + 1, me + 2]
    assert multihost_utils.process_allgather(own).tolist() == [[0, 1, 2], [1, 2, 3]]


def collectives():
    def fn(x):
        ring = [(i, (i + 1) % 4) for i in range(4)]
        return (
            lax.psum(x, "i"),
            lax.pmax(x[:, :3], "i"),
            lax.ppermute(x[:, 1:], "i", ring),  # a whole number of slots and of pieces
            lax.all_to_all(x[:, :8], "i", 1, 1, tiled=True),
        )

    # Longer than a ring, and than the pieces that MPI has under way.
    rows = np.random.default_rng(0).integers(999, size=(4, (5 << 19) + 1), dtype=np.int32)
    summed, largest, rolled, swapped = on_each(fn, rows)
    check_shards(summed, np.broadcast_to(rows.sum(0), rows.shape))
    check_shards(largest, np.broadcast_to(rows[:, :3].max(0), (4, 3)))
    check_shards(rolled, np.roll(rows[:, 1:], 1, 0))
    check_shards(swapped, rows[:, :8].reshape(4, 4, 2).swapaxes(0, 1).reshape(4, 8))


def transfers():
    """Two arrays at once, each shard to the other process's other device."""
    there, here = (jax.local_devices(process) for process in (1, 0))
    source, destination = (
        NamedSharding(jax.sharding.Mesh(np.array(devices), ("i",)), P("i"))
        for devices in (here, there[::-1])
    )
    arrays = [np.arange(1 << 20, dtype=np.int32), np.arange(6, dtype=np.int8), np.zeros((2, 0))]
    moved = jax.device_put(jax.device_put(arrays, source), destination)
    for array, expected in zip(moved, arrays, strict=True):
        if jax.process_index() == 1:
            check_shards(array, expected)
        else:
            assert not array.addressable_shards


def every_transport():
    for settings in [
        {},
        {"JAXE_TARGET": "dg2"},
        {"JAXE_IPC": "0"},
        {"JAXE_IPC": "0", "JAXE_TARGET": "dg2"},
        {"JAXE_IPC": "0", "JAXE_TARGET": "dg2", "JAXE_MPI_GPU_AWARE": "1"},
    ]:
        restart(**settings)
        transfers()
        collectives()


def stand_in_gpus():
    """The arrays go through the host only where the GPUs cannot read each other's memory."""
    count = ctypes.CDLL("libze_loader.so.1").stand_in_count
    assert {device.device_kind for device in jax.devices()} == {"tile"}
    total(1 << 20)  # the trials within the process
    before = count(b"copies to the host")
    summed = total(1 << 20)
    assert (count(b"copies to the host") == before) == (os.environ["STAND_IN_PEERS"] == "all")
    check_shards(summed, np.full((4, 1 << 20), 4))
    transfers()
    collectives()


def training():
    """It calls `jax.distributed.initialize()` itself."""
    import train_sharded

    train_sharded.main(["--steps", "5", "--layers", "1"])


def start():
    jax.distributed.initialize()


def start_by_hand():
    address = os.environ["JAX_COORDINATOR_BIND_ADDRESS"]
    jax.distributed.initialize(address, 2, int(os.environ["PROCESS"]))


def failures_with(**transport):
    import jaxe  # late: mpiexec must work without it

    me = jax.process_index()

    restart(**transport)
    with pytest.raises(Failure, match="same programs in the same order"):
        total(3 + me)

    restart(**transport)
    infeed = jaxe.Infeed(np.float32(0), timeout=0)
    for device in jax.local_devices()[me:]:
        infeed.put(1.0, device)
    cause = "the infeed of device 2 has been empty"
    with pytest.raises(Failure, match=cause if me else f"process 1 has failed: {cause}"):
        on_each(lambda x: lax.psum(x + infeed.get(), "i"), np.ones(4, np.float32))
    with pytest.raises(Failure, match=cause):
        total()
    assert jnp.ones(2).sum() == 2

    restart(**transport, JAXE_PEER_TIMEOUT="200ms")
    if me == 0:
        with pytest.raises(Failure, match=r"DEADLINE_EXCEEDED.*process 1.*JAXE_PEER_TIMEOUT"):
            total()
    barrier(f"timed-out-{len(transport)}")


def failures():
    failures_with()
    failures_with(JAXE_IPC="0")


def departure():
    restart()
    total()
    if jax.process_index() == 0:
        with pytest.raises(Failure, match="process 1 has left the job"):
            total()


def without_a_launcher():
    restart(JAXE_IPC="0")
    with pytest.raises(Failure, match=r"needs MPI.*mpiexec -n 2 python"):
        total()
    restart()
    check_shards(total(), np.full((4, 3), 4))


def death():
    total()
    barrier("alive")
    if jax.process_index() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.1)
    with pytest.raises(Failure, match="process 1 has died"):
        total()
    print("noticed", flush=True)
    os._exit(0)  # JAX would wait for the other


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
