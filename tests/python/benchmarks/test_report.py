"""The benchmark's tables, chart and plumbing. Nothing here depends on how long anything takes."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import chart, report
from benchmarks.results import Pair, Program, Results, summary_rows
from tests.python.processes import run_python


def program(speedup, memory=1.0):
    return Program(Pair(1e-3, speedup * 1e-3), Pair(2, 1), Pair(0.1, 1), Pair(memory, 1))


RESULTS = Results(
    "Measured on a machine.",
    workloads={"quick": program(8), "slow": program(0.5, memory=1.05)},
    extras={"matmul_1x4096x4096": program(1)},
    latencies={"tiny_call": Pair(9e-6, 3e-6)},
    failures={"broken": "the result is wrong by 1.0e+00"},
)


def test_the_summary_has_the_means_the_extremes_and_the_failures():
    assert [row[1] for row in summary_rows(RESULTS)[1:]] == [
        "2.00x as fast",
        "0.50x as fast",
        "2.00x as much",
        "0.10x as much",
        "1.05x as much",
        "3.00x as much",
        "**failed**: the result is wrong by 1.0e+00",
    ]


def test_the_chart_shows_losses_too_on_a_log_scale():
    bars = ElementTree.fromstring(chart.draw(RESULTS)).findall("{*}rect")
    quick, even, slow = ((float(bar.get("x")), float(bar.get("width"))) for bar in bars)
    assert quick[1] == pytest.approx(3 * slow[1], abs=0.3)
    assert even == (quick[0], 0)
    assert sum(slow) == pytest.approx(quick[0], abs=0.2)


def test_publishing_replaces_the_figures_alone(tmp_path):
    page = shutil.copy(report.ROOT / "docs/performance.md", tmp_path / "performance.md")
    before = page.read_text()
    report.publish(RESULTS, tmp_path)
    assert "The slowest workload, slow" in page.read_text()
    assert report.FIGURES.sub("", page.read_text()) == report.FIGURES.sub("", before)
    assert (tmp_path / "speed.svg").read_text() == chart.draw(RESULTS)


def test_a_run_prints_and_saves_what_it_was_asked_for(tmp_path):
    names = ["wave_stencil", "tiny_call"]
    saved = tmp_path / "results.json"
    output = run_python("-m", "benchmarks.report", *names, "--save", saved).stdout
    results = Results.load(saved)
    assert [*results.workloads, *results.latencies] == names
    assert "The slowest workload, wave_stencil" in output
