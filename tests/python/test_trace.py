"""The device's timeline in what jax.profiler.trace writes."""

import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

pytestmark = pytest.mark.sample


@jax.jit
def model(x, y):
    with jax.named_scope("projection"):
        product = x @ x
    host = jax.pure_callback(np.tanh, jax.ShapeDtypeStruct(x.shape, x.dtype), product)
    return host, y


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trace")
    x = np.ones((64, 64), np.float32)
    jax.block_until_ready(model(x, x))
    with jax.profiler.trace(folder, create_perfetto_trace=True):
        for _ in range(3):
            with jax.profiler.TraceAnnotation("step"):
                placed = jax.device_put(x)
                jax.block_until_ready(model(placed, placed))
    jax.block_until_ready(model(x, x))
    return folder


def planes_in(folder):
    (path,) = folder.rglob("*.xplane.pb")
    return {plane.name: plane for plane in jax.profiler.ProfileData.from_file(str(path)).planes}


def device_events(folder):
    return {line.name: list(line.events) for line in planes_in(folder)["/device:GPU:0"].lines}


def test_shows_kernels_copies_and_custom_calls_under_their_op_names(folder):
    events = device_events(folder)["Stream #0"]
    products = [dict(e.stats) for e in events if e.name == "jit(model)/projection/dot_general"]
    assert len(products) == 3
    assert products[0]["hlo_module"] == "jit_model"
    assert products[0]["source"].startswith(f"{__file__}:")
    assert products[0]["flops"] == pytest.approx(2 * 64**3, rel=0.05)
    assert [event.name for event in events].count("jit(model)/pure_callback") == 3
    assert [dict(event.stats)["kernel"] for event in events].count("copy") == 3


def test_shows_transfers(folder):
    uploads = [e for e in device_events(folder)["Transfers"] if e.name == "copy from host"]
    assert [dict(event.stats)["bytes_accessed"] for event in uploads] == [4 * 64 * 64] * 3


def test_kernels_lie_inside_their_program_and_that_inside_the_hosts_step(folder):
    def middles(inner, outer):
        return [
            sum(o.start_ns <= (i.start_ns + i.end_ns) / 2 <= o.end_ns for o in outer) for i in inner
        ]

    lines = device_events(folder)
    host = planes_in(folder)["/host:CPU"]
    steps = [event for line in host.lines for event in line.events if event.name == "step"]
    assert [event.name for event in lines["Programs"]] == ["jit_model"] * 3
    assert set(middles(lines["Stream #0"], lines["Programs"])) == {1}
    assert middles(lines["Programs"], steps) == [1, 1, 1]


def test_perfetto_gets_the_device_as_a_process(folder):
    (path,) = folder.rglob("perfetto_trace.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e.get("name") == "process_name"}
    products = [e for e in events if e.get("name") == "jit(model)/projection/dot_general"]
    assert [names[event["pid"]] for event in products] == ["/device:GPU:0"] * 3


def test_a_loop_shows_each_trip_and_a_later_trace_starts_empty(folder, tmp_path):
    def body(_, x):
        return jax.pure_callback(np.negative, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    with jax.profiler.trace(tmp_path):
        lax.fori_loop(0, 5, body, jnp.ones(3)).block_until_ready()
    events = device_events(tmp_path)["Stream #0"]
    names = [event.name for event in events if dict(event.stats)["kernel"] != "copy"]
    assert sum(name.endswith("pure_callback") for name in names) == 5
    assert not any("model" in name for name in names)


def test_a_trace_in_which_nothing_ran_has_no_device(tmp_path):
    with jax.profiler.trace(tmp_path):
        pass
    assert "/device:GPU:0" not in planes_in(tmp_path)
