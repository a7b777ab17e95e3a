"""Continue a text with GPT-2, from the weights that OpenAI published."""

import json
import sys
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import jax
import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

import transformer
from checkpoint import locate, read_weights
from command_line import DTYPES, argument_parser, positive
from generation import print_as_written

PUBLISHED = "openai-community/gpt2"
FILES = ("config.json", "model.safetensors", "tokenizer.json")
CONFIG_KEYS = ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer", "layer_norm_epsilon")


class Model(NamedTuple):
    config: transformer.Config
    weights: dict[str, np.ndarray]
    tokenizer: CompiledTokenizer
    end_of_text: int


def load(source: str, dtype: str = "float32") -> Model:
    """Reads a model from a folder, or from Hugging Face by its name."""
    config_path, weights_path, tokenizer_path = (locate(source, file) for file in FILES)
    settings = json.loads(config_path.read_text())
    if settings.get("model_type") != "gpt2":
        raise ValueError(f"its type is {settings.get('model_type')}, not gpt2")
    config = transformer.Config(*(settings[key] for key in CONFIG_KEYS))
    stored = read_weights(weights_path, transformer.weight_shapes(config), prefix="transformer.")
    weights = {name: weight.astype(dtype, copy=False) for name, weight in stored.items()}
    tokenizer = Tokenizer.from_file(tokenizer_path).compile()
    return Model(config, weights, tokenizer, settings["eos_token_id"])


def continuation(
    model: Model, device: Any, prompt: list[int], count: int, temperature: float, seed: int
) -> Iterator[int]:
    weights = jax.device_put(model.weights, device)
    tokens = transformer.generate(model.config, weights, prompt, count, temperature, seed)
    return takewhile(lambda token: token != model.end_of_text, tokens)


def main(arguments: list[str]) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--length", type=positive, default=40, help="the most tokens to write")
    parser.add_argument("--temperature", type=float, default=0, help="default: 0, which is greedy")
    parser.add_argument("--model", default=PUBLISHED, help="a name or a folder")
    parser.add_argument("--dtype", choices=DTYPES, default="float32", help="default: %(default)s")
    parser.add_argument("--check", action="store_true", help="fail unless XLA:CPU writes the same")
    options = parser.parse_args(arguments)
    if not options.temperature >= 0:
        parser.error("--temperature must be 0 or more")
    try:
        model = load(options.model, options.dtype)
    except Exception as error:  # the hub and both file formats each raise types of their own
        sys.exit(f"Cannot load {options.model}: {error}")

    prompt = list(model.tokenizer.encode(options.prompt).ids) or [model.end_of_text]
    if len(prompt) + options.length > model.config.context:
        parser.error(
            f"the prompt's {len(prompt)} tokens and --length {options.length} exceed "
            f"the model's context of {model.config.context}"
        )
    request = prompt, options.length, options.temperature, options.seed
    print(options.prompt, end="", flush=True)
    tokens, times = print_as_written(continuation(model, options.device, *request), model.tokenizer)
    if len(tokens) > 2:  # the first two wait for the compiler
        speed = (len(tokens) - 2) / (times[-1] - times[1])
        print(f"\n{speed:.1f} tokens a second", file=sys.stderr)
    if options.check:
        expected = list(continuation(model, jax.devices("cpu")[0], *request))
        if tokens != expected:
            sys.exit(f"XLA:CPU writes something else: {model.tokenizer.decode(expected)}")
        print(f"All {len(tokens)} tokens equal XLA:CPU's.", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
