"""Interrupts, forks and exits at bad moments, and many threads at once."""

import gc
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from tests.python.processes import run_script


def test_ctrl_c_stops_an_endless_loop_and_spares_short_programs():
    run_script(
        """
        import asyncio, os, signal, threading
        kept = jnp.arange(3)
        endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x.sum() < np.inf, jnp.sin, x))
        short = jax.jit(lambda x: jax.lax.fori_loop(0, 9, lambda i, x: x[::-1] + 1, x))
        # The first becomes one kernel.
        for size in (4, 1 << 18):
            x = jnp.zeros(size)
            short(x).block_until_ready()
            stuck, queued = endless(x), short(x)
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                stuck.block_until_ready()
            with pytest.raises(jax.errors.JaxRuntimeError, match="interrupted by Ctrl-C"):
                stuck.block_until_ready()
            assert queued[0] == 9
            asyncio.run(asyncio.sleep(0))  # which sets a handler, and then puts Python's back
        assert kept.sum() == 3
        """
    )


def test_ctrl_c_stops_every_thread_of_a_parallel_grid():
    run_script(
        """
        import os, signal, threading
        from jax.experimental import pallas as pl

        def body(x, out):
            out[...] = jax.lax.while_loop(lambda y: y[0] >= 0, jnp.abs, x[...])

        x, block = jnp.ones(64), pl.BlockSpec((8,), lambda i: (i,))
        kernel = pl.pallas_call(body, x, grid=(8,), in_specs=[block], out_specs=block)
        stuck = jax.jit(kernel)(x)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            stuck.block_until_ready()
        with pytest.raises(jax.errors.JaxRuntimeError, match="interrupted by Ctrl-C"):
            stuck.block_until_ready()
        """,
        JAXE_TARGET="",
    )


def test_ctrl_c_passes_once_through_a_handler_that_chains_to_ours():
    run_script(
        """
        import faulthandler, os, signal
        jax.devices()
        faulthandler.register(signal.SIGINT, open(os.devnull, "w"), chain=True)
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # after which jaxe looks at SIGINT again
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        """
    )


def test_a_refused_thread_fails_one_program_and_spares_the_stream():
    run_script(
        """
        import resource
        from jaxe import Infeed

        def refuse_threads():
            pages = int(open("/proc/self/statm").read().split()[0])
            room = pages * resource.getpagesize() + (16 << 20)
            resource.setrlimit(resource.RLIMIT_AS, (room, limits[1]))

        limits, x = resource.getrlimit(resource.RLIMIT_AS), np.ones(4, np.float32)
        feed = Infeed(x)
        waits = jax.jit(feed.get).lower().compile()
        plain = jax.jit(lambda x: x + 1).lower(x).compile()
        # The second needs another thread. It fails if the first waits already, or else that does.
        first = waits()
        refuse_threads()
        second = plain(x)
        with pytest.raises(jax.errors.JaxRuntimeError, match="cannot start a thread"):
            second.block_until_ready()
            first.block_until_ready()
        resource.setrlimit(resource.RLIMIT_AS, limits)
        feed.put(x)
        assert np.array_equal(plain(jax.pure_callback(np.negative, x, x)), 1 - x)
        """
    )


def test_a_forked_child_gets_an_error_and_exits():
    result = run_script(
        """
        import os, sys
        double = jax.jit(lambda x: x * 2)
        ready = double(np.arange(3)).block_until_ready()
        endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0] < 2, jnp.sin, x))
        pending = endless(np.ones(1 << 18, np.float32))
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        for use in (
            lambda: double(ready),
            lambda: jax.device_put(np.ones(2)),
            lambda: jnp.cos(ready),
            pending.block_until_ready,
        ):
            with pytest.raises(Exception, match=r"after fork\\(\\).*spawn"):
                use()
        print("refused")
        """
    )
    assert result.stdout == "refused\n"


def test_exit_is_clean_with_copies_callbacks_and_a_compile_under_way():
    # A result that is leaked keeps the client from being destroyed.
    result = run_script(
        """
        import ctypes, os, signal, threading, time
        from jax.extend import xla

        def slowly(x):
            time.sleep(0.002)
            return x

        call_back = lambda i, x: jax.pure_callback(slowly, x, x)
        loop = jax.jit(lambda: jax.lax.fori_loop(0, 50, call_back, 0.0)).lower().compile()
        large = jax.jit(lambda x: [jnp.sort(x[:n, :n] @ x[:n]) for n in range(20, 24)])
        interrupt = lambda _: threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        xla.register_hlo_module_transformation(interrupt, name="interrupt", platforms="oneapi")
        try:
            large.lower(np.ones((64, 64))).compile()
            time.sleep(60)
        except KeyboardInterrupt:
            pending = loop()
            pending.copy_to_host_async()
            copies = [jax.device_put(np.ones(1 << 20)) for _ in range(4)]
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(copies))
        """,
        JAXE_CACHE_DIR="",
    )
    assert not result.stderr


def test_sixteen_threads_compile_transfer_run_donate_and_delete_at_once():
    device = jax.devices()[0]
    shared = jax.device_put(np.arange(70_000))
    on_host = shared.sharding.with_memory_kind("pinned_host")

    def work(seed):
        step = jax.jit(lambda x, y: (x * 3 + y) % (1001 + seed % 3), donate_argnums=0)
        expected = np.arange(70_000) + seed
        array = jax.device_put(expected)
        for turn in range(25):
            array = step(array, shared)
            expected = (expected * 3 + np.arange(70_000)) % (1001 + seed % 3)
            doomed = jax.device_put(array, on_host)
            if turn % 5 == seed % 5:
                array = jax.device_put(doomed, shared.sharding)
            doomed.copy_to_host_async()
            doomed.delete()
        return np.array_equal(array, expected)

    def run_all():
        with ThreadPoolExecutor(16) as threads:
            assert all(threads.map(work, range(16)))
        jax.clear_caches()
        gc.collect()
        return device.memory_stats()["bytes_in_use"]

    before = device.memory_stats()["bytes_in_use"]
    assert run_all() < before + shared.nbytes
