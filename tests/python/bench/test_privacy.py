import socket

import pytest

from jaxe._bench.privacy import scrub
from jaxe._bench.report import Entry, Report, public_data


@pytest.fixture(autouse=True)
def _machine(monkeypatch):
    monkeypatch.setenv("USER", "ann")
    monkeypatch.setenv("HOME", "/home/Ann Lee")
    monkeypatch.setattr(socket, "gethostname", lambda: "sum.lab.example")


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("ann cannot", "<user> cannot"),
        ("ann_cache on sum and sum.lab.example", "<user>_cache on <host> and <host>"),
        ("in /home/Ann Lee/thesis: denied", "in <path>: denied"),
        ("open '/lus/project-x/run.log'.", "open '<path>'."),
        ("~/thesis and ../thesis", "<path> and <path>"),
        ("PATH=/opt/x/bin:/srv/y", "PATH=<path>:<path>"),
        ("/opt/x/libze_loader.so.1: not found", "<path>/libze_loader.so.1: not found"),
        ("/tmp/x/kernel.cl:12:3: error", "<path>/kernel.cl:12:3: error"),
        ('File "/mnt/My Files/jax/api.py", line 3', 'File "<path>/api.py", line 3'),
        ("GPU-123E4567-E89B-12D3-A456-426614174000", "GPU-<id>"),
        ("Serial number: LQAC123, at 00:1b:21:3c:4d:5e", "Serial number: <id>, at <id>"),
        ("bob@lab.example at 192.0.2.7.", "<address> at <address>."),
    ],
)
def test_removes(text, public):
    assert scrub(text) == public


@pytest.mark.parametrize(
    "text",
    [
        "You may not use /dev/dri/renderD128. Give it `--device /dev/dri`.",
        "Intel(R) Arc(TM) B580, driver 1.6.33578, 32.0.101.6078, 2026.22.11.0.18_160000",
        "82 / 41 at 3 GB/s and/or f32[8,8]",
        "The card at 0000:03:00.0 has a small BAR.",
    ],
)
def test_keeps(text):
    assert scrub(text) == text


def test_a_name_does_not_spoil_the_reports_own_words():
    data = public_data(Report("today", 1, [], {}, [Entry("sum", "checks", detail="on sum")]))
    assert (data["rows"][0]["row"], data["rows"][0]["detail"]) == ("sum", "on <host>")
