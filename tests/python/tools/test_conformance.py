from types import SimpleNamespace

import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import normal, run
from tools.compare import difference
from tools.conformance.__main__ import choose, main
from tools.conformance.criteria import comparable

DECOMPOSITIONS = {
    "qr": (lax.linalg.qr, {}),
    "lu": (lax.linalg.lu, {}),
    "svd": (lambda a: [lax.linalg.svd(a)[i] for i in (1, 0, 2)], {"compute_uv": True}),
    "eigh": (lambda a: lax.linalg.eigh(a, symmetrize_input=False), {"lower": True}),
    "eig": (lax.linalg.eig, {f"compute_{side}_eigenvectors": True for side in ("left", "right")}),
}


def test_a_run_of_some_groups(tmp_path, capsys):
    groups = ["dot_general", "gather", "reduce_window_max", "scatter_add"]
    assert main([*groups, "--x64", "on", "--sample", "20", "--state", str(tmp_path)]) == 0
    assert "x64 on: XLA:CPU runs" in capsys.readouterr().out


def test_a_sample_is_seeded_and_holds_every_group():
    groups = {f"common{i}": "common" for i in range(100)} | {"rare": "rare"}
    assert choose(groups, 10, seed=1) == choose(groups, 10, seed=1) != choose(groups, 10, seed=2)
    assert len(choose(groups, 10, seed=1)) == 10
    assert {groups[name] for name in choose(groups, 1, seed=1)} == {"common", "rare"}


@pytest.mark.parametrize("group", DECOMPOSITIONS)
def test_equations_accept_a_decomposition_and_notice_a_change_in_any_factor(group):
    decompose, params = DECOMPOSITIONS[group]
    harness, matrix = SimpleNamespace(group_name=group, params=params), normal(2, 4, 4)
    right = list(run(decompose, matrix, platform="cpu"))
    assert difference(*comparable(harness, [matrix], right, right)) is None
    for i, factor in enumerate(right):
        wrong = [*right[:i], np.flip(factor, 0), *right[i + 1 :]]
        assert difference(*comparable(harness, [matrix], wrong, right)) is not None
