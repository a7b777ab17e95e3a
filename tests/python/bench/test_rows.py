"""The rows, and how their values, sizes and peaks are judged."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxe._bench import accuracy, command, device, markdown, programs, session, sizes, values
from jaxe._bench.report import Entry, Peak, Report, public_data
from jaxe._bench.row import PEAKS, Work

ROWS = command.all_rows()
PLACE = device.Place("oneapi", 0)
NEEDS_TWO_DEVICES = ("all_devices", "copy_between_devices")


def our_device():
    return jax.devices("oneapi")[0]


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.section != PEAKS])
def test_a_row_passes_at_its_smallest_size(name):
    result = device.run_row(command.all_rows, name, ROWS[name].sizes[0], PLACE, 0)
    is_skipped = name in NEEDS_TWO_DEVICES and len(jax.devices("oneapi")) == 1
    assert result.status == ("skipped" if is_skipped else "ok"), result.detail


@pytest.mark.parametrize("make", [programs.checked, programs.timed])
def test_a_program_is_held_to_its_reference(make):
    def verdict(error):
        run = make(lambda x: x + 1, values.real(99), reference=lambda x: x + 1 + error)
        return run(our_device(), 0).status

    assert (verdict(1e-6), verdict(1e-3)) == ("ok", "wrong")


def test_a_sample_includes_the_last_entry():
    run = programs.timed(lambda x: x.at[-1].add(1), values.real(99), reference=np.array, samples=2)
    assert run(our_device(), 0).status == "wrong"


def test_a_check_must_repeat_exactly():
    calls = itertools.count()

    def drifting(x):
        return jax.pure_callback(lambda x: x + np.float32(1e-6 * next(calls)), jax.typeof(x), x)

    result = programs.checked(drifting, values.real(9), reference=np.array)(our_device(), 0)
    assert "a later run gave other values" in result.detail


@pytest.mark.parametrize(
    ("got", "want", "status"),
    [
        (np.float32([1, np.nan]), np.float32([1, 1]), "wrong"),
        (np.float32([1, np.inf]), np.float32([1, 1]), "wrong"),
        (np.float32([2, np.inf]), np.float32([1, np.inf]), "wrong"),
        (np.float32([1e-9]), np.float32([0]), "wrong"),
        (np.float32([1, np.nan, np.inf]), np.float32([1, np.nan, np.inf]), "ok"),
        (np.float32([1, 1]), np.float32([1]), "wrong"),
        (np.float64([1 + 1e-9]), np.float64([1]), "wrong"),
        (np.int64([2**60 + 1]), np.int64([2**60]), "wrong"),
        (np.array([1], jnp.bfloat16), np.float32([1.003]), "ok"),
    ],
)
def test_comparison(got, want, status):
    assert values.compare(got, want).status == status


def test_a_quotient_one_step_short_is_shown():
    result = values.compare(np.float32([1, np.nextafter(np.float32(2), 0)]), np.float32([1, 2]), 0)
    assert result.detail.endswith("At [1] it is 1.9999999, not 2.0")


def test_ulps():
    exact = np.longdouble([1.5, 1000])
    assert accuracy.worst_ulps(np.float32([1.5, 1000 + 3 * 2**-14]), exact) == 3
    assert accuracy.worst_ulps(np.float32([1.5, np.nan]), exact) is None


def test_a_size_follows_speed_memory_and_time():
    row, plenty = ROWS["matmul_f32"], sizes.Allowance(seconds=10, memory=1 << 32)
    assert sizes.next_size(row, plenty, 128, seconds=1e-7) == 8192
    assert sizes.next_size(row, plenty, 128, seconds=1e-3) == 512
    assert sizes.next_size(row, plenty, 256, seconds=9) == 256
    assert sizes.next_size(row, plenty._replace(memory=13 << 20), 128, seconds=1e-7) == 1024
    assert sizes.next_size(row, plenty._replace(seconds=0.3), 128, seconds=1e-3) == 256
    assert sizes.first_size(row, plenty, peak=None) == 128
    assert sizes.first_size(row, plenty, peak=2e13) == 4096
    assert sizes.first_size(ROWS["sort_f32"], plenty, peak=1.5e10) == 1 << 18


def test_a_rate_is_a_share_only_of_its_own_peak():
    measured = {"peak_f32": 1e13, "peak_bandwidth": 4e11}
    product = Work(operations=1, dtype="bf16")
    nominal = session.peak_for(product, {"bf16": 1e14}, measured)
    scale = session.peak_for(product, {}, measured)
    assert session.peak_for(Work(bytes=1), {}, measured) == Peak(
        "measured", "bandwidth", 4e11, True
    )
    assert session.peak_for(Work(bytes=1, leaves_device=True), {}, measured) is None

    rows = [
        Entry("product", "matmuls", "ok", seconds=1, rate=8e13, unit="op/s", peak=peak)
        for peak in (nominal, scale)
    ]
    described = dataclasses.replace(device.describe_all("oneapi")[0], nominal_peaks={"bf16": 1e14})
    printed = markdown.render(public_data(Report("today", 1, [], {}, rows, device=described)))
    for words in ("80% of nominal bf16", "unknown (8x measured f32)", "bf16 100 Top/s"):
        assert words in printed


@pytest.mark.parametrize(
    ("vendor", "architecture", "backend"),
    [
        ("Intel(R) Corporation", "cpu", "cpu"),
        ("Intel(R) Corporation", "bmg", None),
        ("NVIDIA Corporation", "gpu", "cuda"),
        ("Advanced Micro Devices, Inc.", "gpu", "rocm"),
        ("AuthenticAMD", "gpu", None),
    ],
)
def test_the_other_backend_is_the_devices_own(vendor, architecture, backend):
    ours = device.describe_all("oneapi")[0]
    other = dataclasses.replace(ours, vendor=vendor, architecture=architecture)
    assert session.peer_backend(other) == backend
