"""Four GPUs of the Level Zero stand-in, which runs late and backwards whatever nothing orders."""

import textwrap
from pathlib import Path

import pytest

from tests.python.gpu.legs import python, stand_in

HERE = Path(__file__).parent
PRELUDE = """
import ctypes, jax, jax.numpy as jnp, numpy as np, pytest
from jax import lax
from tests.python.sharding.meshes import mesh_of, on_each

def count(what):
    return ctypes.CDLL("libze_loader.so.1").stand_in_count(what.encode())

def counts_during(run):
    names = "copies to the host", "peer copies", "peer copies on the engine"
    run().block_until_ready()  # each pair of GPUs has its trial
    before = [count(name) for name in names]
    result = run().block_until_ready()
    return result, [count(name) - old for name, old in zip(names, before)]

# The kernels of `y` run while the sum of `x` is under way.
def sum_beside(work):
    return on_each(lambda x, y: (lax.psum(x, "i"), work(y)))

x = np.random.default_rng(0).integers(999, size=(4, 100_003), dtype=np.int32)
"""


def four_gpus(**variables):
    gpus = {"STAND_IN_GPUS": "card,card,card,card", "STAND_IN_MINOR_VERSION": "4"}
    return stand_in(**{**gpus, "STAND_IN_NAME": "card", "JAX_NUM_CPU_DEVICES": "4", **variables})


def script(text, **variables):
    return python("-c", PRELUDE + textwrap.dedent(text), **four_gpus(**variables))


@pytest.mark.parametrize("version", ["4", "9"])
def test_an_all_reduce_and_a_transfer_make_no_copy_to_the_host(version):
    text = """
        total = on_each(lambda x: lax.psum(x, "i"))
        for rows, exchanges in [(x, 2), (x[:, :5], 1)]:
            result, counts = counts_during(lambda: total(rows))
            assert counts == [0, 12 * exchanges, 12 * exchanges], counts
            np.testing.assert_array_equal(result, [rows.sum(0)] * 4)

        here = jax.device_put(x, jax.devices()[1])
        there, counts = counts_during(lambda: jax.device_put(here, jax.devices()[2]))
        assert counts == [0, 1, 1], counts
        np.testing.assert_array_equal(there, x)
    """
    script(text, STAND_IN_MINOR_VERSION=version)


@pytest.mark.parametrize(
    ("variables", "direct_copies", "warnings"),
    [
        ({"STAND_IN_GPUS": "tiled,tiled", "STAND_IN_PEERS": "tiles"}, 8, 0),
        ({"STAND_IN_PEERS": "faulty"}, 0, 12),
        ({"STAND_IN_MINOR_VERSION": "3"}, 0, 0),
    ],
)
def test_the_host_carries_what_cannot_go_directly(variables, direct_copies, warnings):
    text = f"""
        total = on_each(lambda x: lax.psum(x, "i"))
        result, (to_host, direct, _) = counts_during(lambda: total(x))
        assert to_host > 0 and direct == {direct_copies}, (to_host, direct)
        np.testing.assert_array_equal(result, [x.sum(0)] * 4)
    """
    assert script(text, **variables).count("does not use the direct copy") == warnings


def test_each_collective_gives_its_values_and_its_errors():
    python("-m", "pytest", "-q", HERE / "collective_cases.py", **four_gpus())


def test_the_example_s_gradients_are_summed_beside_its_backward_pass(tmp_path):
    arguments = "examples/train_sharded.py", "--steps", "2", "--model-parallel", "1"
    assert "4 x 1 devices" in python(*arguments, **four_gpus(JAXE_DUMP_DIR=str(tmp_path)))
    plans = [path.read_text() for path in tmp_path.glob("jit_step*/plan.txt")]
    (plan,) = [text for text in plans if "all-to-all" in text]
    under_way, overlapped = 0, []
    for line in map(str.strip, plan.splitlines()):
        under_way += line.startswith("start ") - line.startswith("end ")
        if under_way and line.startswith("k"):
            overlapped.append(line)
    assert under_way == 0
    backward = [line for line in plan.splitlines() if "transpose(jvp" in line and " <" in line]
    assert sum("transpose(jvp" in line for line in overlapped) > len(backward) / 2


def test_profiles_show_the_overlap(tmp_path):
    text = f"""
        import jaxe, pathlib
        fn = sum_beside(lambda y: y * 3)
        names = {{row.name for row in jaxe.profile(fn, x, x)}}
        assert {{"all-to-all (overlapped)", "wait for all-to-all"}} <= names, names

        with jax.profiler.trace("{tmp_path}"):
            jax.block_until_ready(fn(x, x))
        (path,) = pathlib.Path("{tmp_path}").rglob("*.xplane.pb")
        planes = jax.profiler.ProfileData.from_file(str(path)).planes
        for plane in [plane for plane in planes if plane.name.startswith("/device:GPU")]:
            lines = {{line.name: line for line in plane.lines}}
            (exchange,) = lines["Stream #1 (collectives)"].events
            print(dict(exchange.stats)["kernel"], "on a line of its own")
    """
    output = script(text)
    assert output.count("all-to-all on a line of its own") == 4
    assert "Overlapped collectives take" in output


def test_failures_while_an_exchange_is_under_way_reach_all_devices_and_nothing_later():
    text = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        Failure = jax.errors.JaxRuntimeError

        def fails(results, cause, shards=range(4)):
            for shard in shards:
                with pytest.raises(Failure, match=cause):
                    results[0].addressable_data(shard).block_until_ready()

        def refuse(y):
            if y == 2:
                raise ValueError("not two")
            return y

        each = np.arange(4, dtype=np.int32)
        checked = sum_beside(lambda y: jax.pure_callback(refuse, y, y))
        fails(checked(x, each), "not two")

        beside = lambda x: lax.psum(x, "i") + x[::-1].cumsum()
        some = on_each(lambda x, y: [lax.cond(y > 1, beside, lambda x: x, x)])
        fails(some(x, each), "not reached the same collective", shards=[2, 3])

        endless = sum_beside(lambda y: lax.while_loop(lambda y: y == 2, lambda y: y * y - 2, y))
        jax.block_until_ready(endless(x, each * 0))
        running = endless(x, each)
        with pytest.raises(KeyboardInterrupt):
            os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait(60)
        fails(running, "interrupted")

        np.testing.assert_array_equal(checked(x, each * 0)[0], [x.sum(0)] * 4)
    """
    script(text)


def test_a_lost_gpu_fails_the_exchanges_under_way():
    text = """
        import os
        fn = sum_beside(lambda y: y * 3)
        jax.block_until_ready(fn(x, x))
        os.environ["STAND_IN_LOST_AFTER"] = str(count("launches") + 2)
        with pytest.raises(jax.errors.JaxRuntimeError, match="the GPU was lost"):
            jax.block_until_ready(fn(x, x))
    """
    script(text)


def test_a_process_may_end_while_exchanges_are_under_way():
    text = """
        def step(state):
            return lax.psum(state[0], "i"), state[1] * 3

        forever = on_each(lambda x: lax.while_loop(lambda s: s[0][0] == 0, step, (x * 0, x)))
        running = forever(x)
        while count("peer copies") < 200:
            pass
        assert not running[0].is_ready()
    """
    script(text)
