"""The GPUs that tools/gpu-dry-run can pose, and what jaxe must find out about each."""

from typing import NamedTuple

XMX = "XMX"
XMX_TF32 = "XMX for tf32"
LARGE_REGISTERS = "256 registers"
EMULATED_FLOAT64 = "emulated float64"


class Gpu(NamedTuple):
    family: str
    features: frozenset[str]  # as `doctor` names them, under a current driver
    known_to_debian_12: bool = False


_XE_LP = frozenset({"local block reads", "split barriers", "integer dot products"})
_XE_LPG = _XE_LP | {LARGE_REGISTERS}
_XE_HPG = _XE_LPG | {XMX}
_XE_HPC = _XE_HPG | {XMX_TF32, "2D block reads"}

GPUS = {
    "tgllp": Gpu("tgllp", _XE_LP | {EMULATED_FLOAT64}, known_to_debian_12=True),
    "dg2": Gpu("dg2", _XE_HPG | {EMULATED_FLOAT64}, known_to_debian_12=True),
    "pvc": Gpu("pvc", _XE_HPC, known_to_debian_12=True),
    "pvc-vg": Gpu("pvc", _XE_HPC - {XMX, XMX_TF32}),  # the Max 1550VG
    "mtl": Gpu("mtl", _XE_LPG),
    "arl": Gpu("arl", _XE_HPG),
    "bmg": Gpu("bmg", _XE_HPC),
    "lnl": Gpu("lnl", _XE_HPC),
    "ptl": Gpu("ptl", _XE_HPC),
}
