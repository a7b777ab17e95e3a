"""The limits in docs/api.md."""

import pytest

from tests.python.compiler.modules import from_text, tool


def calls(depth, calls_per_level):
    text = "level0 { x = f32[] parameter(0) ROOT y = f32[] sine(x) }"
    for level in range(1, depth + 1):
        body = " ".join(
            f"x{n + 1} = f32[] call(x{n}), to_apply=level{level - 1}"
            for n in range(calls_per_level)
        )
        text += f" level{level} {{ x0 = f32[] parameter(0) {body} }}"
    return text


def parameter(shape):
    return f"main {{ x = {shape} parameter(0) }}"


@pytest.mark.parametrize(
    ("within", "beyond", "message"),
    [
        (calls(8, 2), calls(60, 2), "more than 10000000 instructions"),
        (calls(1000, 1), calls(1001, 1), "nested more than 1000 deep"),
        (parameter(f"pred[{2**52}]"), parameter(f"pred[{2**27},{2**26}]"), "excessive size"),
    ],
    ids=["instructions", "calls", "elements"],
)
def test_a_module_beyond_a_limit_is_refused(within, beyond, message):
    assert tool("compile", from_text(within)).returncode == 0
    refusal = tool("compile", from_text(beyond))
    assert refusal.returncode == 1
    assert message in refusal.stderr.decode()
