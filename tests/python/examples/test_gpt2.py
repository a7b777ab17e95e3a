import json

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import gpt2
import transformer

CONFIG = transformer.Config(vocabulary=27, context=24, width=20, heads=2, layers=2)
LETTERS = "abcdefghijklmnopqrstuvwxyz"


@pytest.fixture
def folder(tmp_path):
    """Random weights in the published format, with a token for each letter."""
    rng = np.random.default_rng(0)
    shapes = transformer.weight_shapes(CONFIG) | {"h.0.attn.bias": (1, 1, 24, 24)}
    weights = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    weights["wte.weight"][-1] = 0  # so that the text does not end early
    save_file(weights, tmp_path / "model.safetensors")
    settings = dict(zip(gpt2.CONFIG_KEYS, CONFIG, strict=True), model_type="gpt2", eos_token_id=26)
    (tmp_path / "config.json").write_text(json.dumps(settings))
    vocabulary = {letter: token for token, letter in enumerate([*LETTERS, "<|endoftext|>"])}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tmp_path


def test_cached_decoding_equals_uncached_decoding_and_xla(folder, capsys):
    gpt2.main(["hello", "--model", str(folder), "--length", "15", "--check"])
    output = capsys.readouterr()
    assert "All 15 tokens equal XLA:CPU's" in output.err

    tokens = np.array([[LETTERS.index(letter) for letter in output.out.strip()]])
    forward = jax.jit(transformer.forward, static_argnums=0)
    logits, _ = forward(CONFIG, gpt2.load(str(folder)).weights, tokens)
    assert len(set(tokens[0, 5:])) > 2
    np.testing.assert_array_equal(np.argmax(logits, -1)[0, 4:-1], tokens[0, 5:])


def test_bfloat16_holds_the_weights_and_the_cache_but_not_the_logits(folder, capsys):
    weights = gpt2.load(str(folder), "bfloat16").weights
    forward = jax.jit(transformer.forward, static_argnums=0)
    logits, cache = forward(CONFIG, weights, np.array([[7, 4, 11, 11, 14]]))
    assert {array.dtype.name for array in jax.tree.leaves((weights, cache))} == {"bfloat16"}
    assert logits.dtype == np.float32

    gpt2.main(["hello", "--model", str(folder), "--length", "1", "--dtype", "bfloat16"])
    assert capsys.readouterr().out == f"hello{LETTERS[np.argmax(logits[0, -1])]}\n"


def test_writing_stops_at_the_end_of_text_token(folder):
    model, request = gpt2.load(str(folder)), (jax.devices()[0], [7, 4, 11, 11, 14], 15, 0, 0)
    tokens = list(gpt2.continuation(model, *request))
    stopped = gpt2.continuation(model._replace(end_of_text=tokens[-1]), *request)
    assert list(stopped) == tokens[: tokens.index(tokens[-1])]


def test_names_may_have_the_prefix_that_fine_tuning_adds(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({f"transformer.{k}": v for k, v in weights.items()}, folder / "model.safetensors")
    np.testing.assert_array_equal(gpt2.load(str(folder)).weights["ln_f.bias"], weights["ln_f.bias"])


def test_more_tokens_than_the_context_holds_are_refused(folder, capsys):
    with pytest.raises(SystemExit):
        gpt2.main(["hello", "--model", str(folder), "--length", "20"])
    assert "5 tokens and --length 20 exceed the model's context of 24" in capsys.readouterr().err


def test_a_missing_weight_is_named(folder):
    save_file({"wte.weight": np.zeros((27, 20), np.float32)}, folder / "model.safetensors")
    with pytest.raises(SystemExit, match=r"has no wpe\.weight of shape \(24, 20\)"):
        gpt2.main(["--model", str(folder)])
