import os

import pytest

from tests.python.gpu.legs import ROOT, python, run
from tools.inner_loop.cost_model import UncountableError, UnfitError, Work, bound, hot_loop
from tools.inner_loop.gpus import GPUS
from tools.inner_loop.machine_code import Kernel

PVC = GPUS["pvc"]
# Eight trips, each of one load, three trips of a dpas, and five instructions that count.
LISTING = """
//.thread_config numGRF=256
(W)     mov (1|M0)               r2.0<1>:d     0:w
OUTER:
(W)     send.ugm (1|M0) r10 r4 null:0 0x0 0x2280D580 {$1} // wr:1+0, rd:2; load.ugm.d32x32t.a64
(W)     mov (1|M0)               r3.0<1>:d     0:w
INNER:
        dpas.8x8 (16|M0)         r20:f         r20:f          r30:bf       r10.0:bf     {$2}
(W)     add (1|M0)               r3.0<1>:d     r3.0<0;1,0>:d     1:w
(W)     cmp (16|M0)   (lt)f0.0   null<1>:d     r3.0<0;1,0>:d     3:w
(W&f0.0) jmpi                                  INNER
(W)     add (1|M0)               r2.0<1>:d     r2.0<0;1,0>:d     16:w
(W)     cmp (16|M0)   (eq)f1.0   null<1>:d     r2.0<0;1,0>:d     128:w
(W&~f1.0) jmpi                                 OUTER
"""
THREADS = 512
MACS = THREADS * 8 * 3 * (8 * 16 * 16)


def kernel(text=LISTING):
    return Kernel(text, 16, PVC.register_bytes)


def bound_of(*kernels, arithmetic="bfloat16", macs=MACS, moved=1):
    return bound(Work(arithmetic, macs, 1), PVC, [(k, THREADS * 16) for k in kernels], moved)


def test_inner_loops_are_multiplied_out():
    trips, trip = hot_loop(kernel(), PVC)
    assert trips == 8
    assert (trip["dpas"], trip["macs"], trip["matrix clocks"]) == (3, 3 * 2048, 3 * 8)
    assert (trip["global load"], trip["global load bytes"], trip["memory clocks"]) == (1, 128, 8)
    assert (trip["integer clocks"], trip["control"], trip["waits"]) == (9, 4, 1)


@pytest.mark.parametrize(
    ("arithmetic", "operand", "macs"),
    [("bfloat16", "bf", MACS), ("int8", "b", MACS * 2), ("tf32", "tf32", MACS // 2)],
)
def test_busy_matrix_units_are_at_the_peak_of_their_type(arithmetic, operand, macs):
    found = bound_of(
        kernel(LISTING.replace(":bf", f":{operand}")), arithmetic=arithmetic, macs=macs
    )
    assert (found.share, found.limit, found.roof) == (1, "matrix", "arithmetic")


@pytest.mark.parametrize(("arithmetic", "operand"), [("float32", "f"), ("float64", "df")])
def test_a_busy_float_unit_is_at_the_peak_of_its_type(arithmetic, operand):
    mad = "mad (16|M0) r20.0<1>:T r20.0<1;0>:T r30.0<1;0>:T r10.0<0>:T //".replace("T", operand)
    scalar = kernel(LISTING.replace("dpas.8x8", mad))
    assert bound_of(scalar, arithmetic=arithmetic, macs=MACS // 128).allowed["float"] == 1


def test_a_flag_is_followed_through_a_register():
    parked = """(W) mov (1|M0) r1.16<1>:uw f1.0<0;1,0>:uw
        cmp (16|M0) (lt)f1.0 null<1>:d r17.0<1;1,0>:ud 0x1C:uw
        (W) mov (1|M0) f1.0<1>:uw r1.16<0;1,0>:uw
        (W&~f1.0)"""
    assert hot_loop(kernel(LISTING.replace("(W&~f1.0)", parked)), PVC)[0] == 8


def test_wasted_products_and_bytes_lower_the_bound():
    assert bound_of(kernel(), macs=MACS // 4).share == 0.25
    found = bound_of(kernel(), moved=2 * 8 * 24 * PVC.memory_bytes)
    assert (found.share, found.limit) == (0.5, "plan's bytes")


def test_a_spill_in_any_kernel_is_refused():
    with pytest.raises(UnfitError, match="spills"):
        bound_of(kernel(), kernel("//.thread_config numGRF=128\n//.spill size 64"))


def test_an_inner_loop_of_unknown_length_is_not_guessed():
    with pytest.raises(UncountableError, match="no constant trip count"):
        bound_of(kernel(LISTING.replace("3:w", "r9.0<0;1,0>:d")))


def test_the_dg2_product_and_convolution_reach_their_floors():
    output = python("-m", "tools.inner_loop", "dg2", "matmul_bf16", "conv_bf16")
    rows = [line.split(" | ") for line in output.splitlines() if line.startswith("| `")]
    assert [(row[0], row[3]) for row in rows] == [
        ("| `matmul_bf16`", "70%"),
        ("| `conv_bf16`", "70%"),
    ]
    assert all(int(row[4].rstrip("% |")) >= 70 for row in rows)


def test_a_failed_download_of_the_driver_is_reported(tmp_path):
    (tmp_path / "apt-get").write_text('#!/bin/sh\n[ "$1" = indextargets ] && echo file:/mirror\n')
    (tmp_path / "apt-get").chmod(0o755)
    command = [ROOT / "tools/get-intel-driver", tmp_path / "driver"]
    output = run(command, {"PATH": f"{tmp_path}:{os.environ['PATH']}"}, status=1)
    assert "Intel's driver was not fetched: the download of the package lists failed" in output
    assert not (tmp_path / "driver/ocloc").exists()
