import os
import sys

import pytest

from jaxe import _doctor, _plugin
from tests.python.gpu.legs import ROOT, python, run, stand_in


def test_lists_every_gpu_and_passes_its_self_test():
    report = python("-m", "jaxe", "doctor", **stand_in(STAND_IN_GPUS="integrated,card"))
    for line in ("level_zero:0 integrated 0", "discrete GPU (mtl)", "oneapi:0 is card 1"):
        assert line in report
    assert report.count(": ok") == len(_doctor._CHECKS)


def test_fails_and_says_why_without_a_device():
    report = python("-m", "jaxe", "doctor", status=1, **stand_in(STAND_IN_GPUS=""))
    assert "Level Zero finds no GPU" in report
    assert "FAILED" in report


@pytest.mark.parametrize(("gpu", "expected"), [("tgllp", set()), ("dg2", {"256 registers", "XMX"})])
def test_lists_the_features_through_both_of_intels_drivers(gpu, expected):
    """The other features depend on the driver's version."""
    script = "from jaxe import _doctor\nfor each in _doctor._survey(): print(each.text)"
    report = run([ROOT / "tools/gpu-dry-run", gpu, sys.executable, "-c", script], {})
    for device in ("level_zero:0 ", "opencl:0 "):
        features = report.split(device)[1].split("features: ")[1].splitlines()[0].split(", ")
        assert set(features) & {"256 registers", "XMX"} == expected


@pytest.fixture
def machine(tmp_path):
    """The files of a machine whose card is in order."""
    card = tmp_path / "sys/bus/pci/devices/0000:03:00.0"
    (card / "driver").mkdir(parents=True)
    (card / "vendor").write_text("0x8086\n")
    (card / "class").write_text("0x030000\n")
    (card / "resource").write_text("0x4000000000 0x43ffffffff 0x14220c\n")
    (tmp_path / "dev/dri").mkdir(parents=True)
    (tmp_path / "dev/dri/renderD128").touch()
    return tmp_path


def advice(machine, problem=None):
    findings = [_doctor.Finding("Level Zero", problem is None, problem or "a card")]
    return "\n".join(_doctor.advice(findings, machine))


def test_names_the_missing_package(machine):
    assert advice(machine) == ""
    assert "intel-ocloc" in advice(machine, "libocloc.so: cannot open shared object file")
    assert "libze1" in advice(machine, "libze_loader.so.1: cannot open shared object file")
    assert "libze-intel-gpu1" in advice(machine, "Level Zero finds no GPU")
    assert "no Intel GPU" in advice(machine / "elsewhere", "Level Zero finds no GPU")


def test_says_how_to_use_an_nvidia_card(tmp_path, monkeypatch):
    monkeypatch.delenv("JAXE_OPENCL_DRIVER", raising=False)
    assert "NVIDIA" not in advice(tmp_path)
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/nvidiactl").touch()
    assert "JAXE_OPENCL_DRIVER=libnvidia-opencl.so.1" in advice(tmp_path)


def test_shows_the_drivers_settings_and_no_other_programs(monkeypatch):
    ours, theirs = {"NEOReadDebugKeys", "NEO_CACHE_PERSISTENT"}, {"NEO4J_PASSWORD", "NEON_API_KEY"}
    for name in ours | theirs:
        monkeypatch.setenv(name, "1")
    assert set(_doctor.settings()) & (ours | theirs) == ours


def test_finds_faults_of_the_system(machine, monkeypatch):
    card = next(machine.glob("sys/bus/pci/devices/*"))
    (card / "driver").rmdir()
    (card / "resource").write_text("0x80000000 0x8fffffff 0x14220c\n")
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(_plugin, "has_intel_plugin", lambda: True)
    for hint in ("no kernel driver", "Resizable BAR", "usermod", "Intel's JAX plugin"):
        assert hint in advice(machine)
    (machine / "dev/dri/renderD128").unlink()
    assert "--device /dev/dri" in advice(machine)
