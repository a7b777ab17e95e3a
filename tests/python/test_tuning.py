"""Tuning, end to end. Which variant wins depends on the machine, so nothing here does."""

import re
import signal
import subprocess
import sys
from os import environ

import pytest

SCRIPT = """
import hashlib, logging, sys
import jax, jax.numpy as jnp, numpy as np

logging.basicConfig()
logging.getLogger("jaxe").setLevel(logging.INFO)
random = np.random.default_rng(0)
x, w = random.standard_normal((2, 200, 200), np.float32)
large = random.standard_normal((2048, 1100), np.float32)
heads = random.standard_normal((1, 300, 2, 16), np.float32)

@jax.jit
def model(x, w, large, heads):
    mixed = jax.nn.dot_product_attention(heads, heads, heads, is_causal=True)
    return jnp.tanh(x @ w), large.sum(1), mixed

results = model(x, w, large, heads)
bits = b"".join(map(np.ndarray.tobytes, jax.device_get(results)))
print(sys.argv[1:], hashlib.sha256(bits).hexdigest())
"""


class User:
    def __init__(self, folder):
        self.folder = folder
        self.script = folder / "script.py"
        self.script.write_text(SCRIPT)
        self.runs = 0

    def variables(self, cache, **variables):
        return {**environ, "JAXE_CACHE_DIR": str(self.folder / cache), **variables}

    def run(self, *arguments, cache="cache", status=0, **variables):
        """What it prints and warns of, and the names of the model's kernels."""
        self.runs += 1
        dumps = self.folder / f"dumps{self.runs}"
        result = subprocess.run(
            [sys.executable, *arguments],
            env=self.variables(cache, JAXE_DUMP_DIR=str(dumps), **variables),
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stderr
        return result.stdout, result.stderr, {path.name for path in dumps.glob("jit_model*/*.cl")}


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    return User(tmp_path_factory.mktemp("tuning"))


@pytest.fixture(scope="module")
def tuned(user):
    file = user.folder / "results.txt"
    return (*user.run("-m", "jaxe", "tune", "--export", file, user.script, "--flag"), file)


def test_tuning_keeps_the_bits_and_nothing_is_timed_by_default(user, tuned):
    printed, messages, _, file = tuned
    plain, plain_messages, _ = user.run(user.script, "--flag", cache="untuned")
    assert printed == plain
    assert printed.startswith("['--flag']")
    assert "tun" not in plain_messages
    assert "leaves out" not in messages
    for op in ("dot_general", "reduce_sum", "attention"):
        assert re.search(rf"tuned \d/3 {op} ", messages), messages
        assert op in file.read_text()


def test_a_second_process_times_nothing_and_has_the_winners(user, tuned):
    for variables in ({}, {"JAXE_AUTOTUNE": "1"}):
        _, messages, kernels = user.run(user.script, **variables)
        assert "tun" not in messages
        assert kernels == tuned[2]


def test_an_exported_file_serves_another_cache_however_an_editor_saved_it(user, tuned):
    file = user.folder / "edited.txt"
    file.write_text("\ufeff" + tuned[3].read_text().replace("\n", " \r\n\r\n").rstrip())
    _, messages, kernels = user.run(
        user.script, cache="elsewhere", JAXE_TUNING_FILE=str(file), JAXE_AUTOTUNE="on"
    )
    assert "tun" not in messages
    assert kernels == tuned[2]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda text: text.replace("driver ", "driver 1"), "it is for"),
        (lambda text: text[: text.index("\n", text.index("#")) + 40], "this line is damaged"),
        (lambda _: "", "starts with"),
    ],
)
def test_a_stale_or_damaged_file_is_ignored_with_a_message(user, tuned, spoil, reason):
    file = user.folder / "spoilt.txt"
    file.write_text(spoil(tuned[3].read_text()))
    printed, messages, _ = user.run(
        user.script, "--flag", cache="untuned", JAXE_TUNING_FILE=str(file)
    )
    assert printed == tuned[0]
    assert re.search(rf"{file} is ignored: .*{reason}", messages), messages


def test_ctrl_c_keeps_what_is_finished(user):
    with subprocess.Popen(
        [sys.executable, user.script],
        env=user.variables("interrupted", JAXE_AUTOTUNE="1"),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any("tuned 1/3" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.stderr.read()
    _, messages, _ = user.run(user.script, cache="interrupted", JAXE_AUTOTUNE="1")
    assert "/3" not in messages


def test_the_variants_of_a_gpu_keep_the_bits(user):
    _, messages, _ = user.run(user.script, cache="gpu", JAXE_AUTOTUNE="1", JAXE_TARGET="generic")
    assert "tuned 3/3" in messages
    assert "leaves out" not in messages


def test_the_command_refuses_to_overwrite_another_file(user):
    _, messages, _ = user.run("-m", "jaxe", "tune", "--export", user.script, status=2)
    assert "holds no results" in messages
    assert user.script.read_text() == SCRIPT
