import io
import json
import re
import signal
import subprocess
import sys
from itertools import islice

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

import chat
import llama
import quantization
from decoder import CHUNK, Decoder
from generation import print_as_written

# Byte-level tokens. "Ġ" is a space, and the two before the last are the bytes of "é".
TOKENS = [*"abcdefghijklmnopqrstuvwxyz:.", "Ġ", "Ã", "©", "<end>"]
SETTINGS = {
    "model_type": "llama",
    "vocab_size": len(TOKENS),
    "max_position_embeddings": 100,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "rms_norm_eps": 1e-5,
    "eos_token_id": len(TOKENS) - 1,
}
CONFIG = llama.read_config(SETTINGS)
TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}.{% endfor %}a:"
PROMPT = np.random.default_rng(0).integers(26, size=CONFIG.context).tolist()


@pytest.fixture
def folder(tmp_path):
    """Random weights in the published format, with a token for each letter."""
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(len(shape) == 1, 0.1, shape).astype(jnp.bfloat16)
        for name, shape in llama.weight_shapes(CONFIG).items()
    }
    weights[llama.HEAD][26:] = 0  # so that answers are letters, and do not end early
    save_file(weights, tmp_path / "model.safetensors")
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(TOKENS)}, "merges": []},
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
    }
    files = {
        "config": SETTINGS,
        "tokenizer": tokenizer,
        "tokenizer_config": {"chat_template": TEMPLATE},
    }
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return tmp_path


@pytest.fixture
def run(folder, capsys, monkeypatch):
    def run_in_float32(*arguments, typed=b""):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed), "utf-8"))
        chat.main(["--model", ".", "--dtype", "float32", "--length", "8", *arguments])
        return capsys.readouterr()

    return run_in_float32


@jax.jit
def full_pass(weights, tokens):
    return llama.logits(CONFIG, weights, llama.forward(CONFIG, weights, tokens)[0])[0]


def logits(folder, dtype="float32", tokens=PROMPT, platform="oneapi"):
    weights = jax.device_put(chat.load(str(folder), dtype).weights, jax.devices(platform)[0])
    return np.asarray(full_pass(weights, np.array([tokens])))


def test_float32_logits_agree_with_xla(folder):
    np.testing.assert_allclose(logits(folder), logits(folder, platform="cpu"), atol=2e-5)


@pytest.mark.parametrize(("dtype", "allowed"), [("bfloat16", 0.03), ("int8", 0.05), ("int4", 0.3)])
def test_logits_of_smaller_weights_are_close(folder, dtype, allowed):
    expected = logits(folder)
    assert 0 < np.linalg.norm(logits(folder, dtype) - expected) < allowed * np.linalg.norm(expected)


def test_int4_is_exact_for_its_own_levels_of_either_sign_and_for_zeros():
    matrix = np.zeros((64, 64), jnp.bfloat16)
    matrix[0] = np.tile(np.arange(-8, 8), 4) * np.repeat([0.5, -2], 32)
    values, scale = quantization.to_int4(matrix)
    assert (values.dtype, scale.dtype) == (jnp.int4, jnp.bfloat16)
    restored = np.asarray(values).astype(np.float32) * np.repeat(np.asarray(scale), 32, axis=1)
    np.testing.assert_array_equal(restored, matrix.astype(np.float32))


def test_cached_decoding_equals_the_full_pass(folder):
    weights = jax.device_put(chat.load(str(folder), "float32").weights, jax.devices()[0])
    decoder = Decoder(CONFIG, weights, CONFIG.context)
    # Two chunks; then a chunk whose padding passes the context's end; then a prompt seen before.
    first = PROMPT[: CHUNK + 6]
    for prompt, new in [(first, CHUNK + 6), ([*first[:60], 27, 28], 2), (first[:50], 1)]:
        token, count = decoder.prefill(prompt)
        written = list(islice(decoder.decode(token), CONFIG.context))
        assert (count, len(prompt + written)) == (new, CONFIG.context)
        expected = logits(folder, tokens=prompt + written).argmax(-1)[len(prompt) - 1 : -1]
        assert written == expected.tolist()


def test_a_character_of_two_tokens_is_printed_whole(folder, capsys):
    model = chat.load(str(folder))
    print_as_written(model.encode("été"), model.tokenizer)
    assert capsys.readouterr().out == "été\n"


def test_a_conversation_keeps_its_cache_and_outlives_a_message_that_is_too_long(run):
    output = run(typed=b"hello\n\n" + b"x" * 99 + b"\nmore\n/new\nhello\n")
    first, _, again = output.out.splitlines()
    assert f"{first}\n" == f"{again}\n" == run("hello").out
    assert re.findall(r"Prefill: (\d+) tokens", output.err) == ["10", "10", "1"]
    for expected in ["Decoding: 7 tokens", "cut at the --length", "too long", "End of input"]:
        assert expected in output.err


def test_adapters_lower_the_loss_and_can_be_saved(folder, run):
    (folder / "text").write_text("abc" * 30, "utf-16")
    options = "hello", "--dtype", "int4"
    tuned = run(*options, "--finetune", "text", "--steps", "30", "--save-adapters", "saved")
    before, after = map(float, re.search(r"from (\S+) to (\S+)\.", tuned.err).groups())
    assert after < before / 2
    assert run(*options, "--adapters", "saved").out == tuned.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--finetune", "missing"], "Cannot read missing: No such file"),
        (["--finetune", "empty"], "empty is empty"),
        (["--adapters", "empty"], "Cannot load empty"),
        (["--adapters", "model.safetensors"], "has no model.layers.0.self_attn.q_proj.lora_A"),
        (["--save-adapters", "saved"], "needs --finetune"),
        (["--finetune", "empty", "--save-adapters", "missing/saved"], "cannot write a file"),
        (["--finetune", "empty", "--save-adapters", "empty"], "would overwrite the text"),
        (["--model", "./missing"], "no such folder"),
        ([" "], "the prompt is empty"),
        (["caf\udce9"], "not valid Unicode"),
        (["x" * 95], "too long: its 100 tokens"),
    ],
)
def test_bad_input_is_explained(folder, run, capsys, arguments, message):
    (folder / "empty").touch()
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    assert message in f"{stop.value} {capsys.readouterr().err}"


@pytest.mark.parametrize(
    ("change", "message"),
    [({"model_type": "gpt2"}, "not llama"), ({"rope_scaling": {"type": "yarn"}}, "scaled")],
)
def test_another_architecture_is_refused(folder, run, change, message):
    (folder / "config.json").write_text(json.dumps(SETTINGS | change))
    with pytest.raises(SystemExit, match=message):
        run("hello")


def test_a_failed_download_is_explained(run, monkeypatch):
    def fail(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(SystemExit, match="Cannot load some/model: no network"):
        run("hello", "--model", "some/model")


def test_ctrl_c_leaves_no_traceback(folder):
    command = [sys.executable, chat.__file__, "--model", str(folder), "--dtype", "float32"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert any(b"Write a message" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert rest.endswith(b"Interrupted.\n")
    assert b"Traceback" not in rest
