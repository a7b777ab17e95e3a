"""Chat with SmolLM2, from its published weights, and fine-tune it on a text with LoRA."""

import os
import signal
import sys

if __name__ == "__main__":  # before the other imports, which take seconds

    def stop(*_: object) -> None:
        """Exits at once, because JAX catches every exception in places, even SystemExit."""
        os.write(sys.stderr.fileno(), b"\nInterrupted.\n")
        os._exit(128 + signal.SIGINT)

    signal.signal(signal.SIGINT, stop)

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jinja2 import Template
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import CompiledTokenizer, Tokenizer

import llama
import lora
from checkpoint import locate, read_weights
from command_line import argument_parser, positive
from decoder import Decoder
from generation import print_as_written
from text_file import MAX_BYTES, read_text

PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"

Message = dict[str, str]  # a role and its content


class Model(NamedTuple):
    config: llama.Config
    weights: llama.Weights
    tokenizer: CompiledTokenizer
    template: Template
    ends: list[int]  # the tokens that end an answer

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def prompt(self, messages: list[Message]) -> list[int]:
        return self.encode(self.template.render(messages=messages, add_generation_prompt=True))


class UnusableMessageError(Exception):
    """The conversation can go on with another message."""


def load(source: str, dtype: str = "bfloat16") -> Model:
    """Reads a model from a folder, or from Hugging Face by its name."""
    if source.startswith(("/", ".", "~")) and not Path(source).is_dir():
        raise ValueError("there is no such folder")
    settings = json.loads(locate(source, "config.json").read_bytes())
    try:
        config, ends = llama.read_config(settings), np.ravel(settings["eos_token_id"]).tolist()
    except KeyError as error:
        raise ValueError(f"config.json has no {error}") from None
    template = load_template(source)
    tokenizer = Tokenizer.from_file(locate(source, "tokenizer.json")).compile()
    weights = read_weights(locate(source, "model.safetensors"), llama.weight_shapes(config))
    return Model(config, llama.convert(weights, dtype), tokenizer, template, ends)


def load_template(source: str) -> Template:
    """What turns messages into the text that the model was trained on."""
    settings = json.loads(locate(source, "tokenizer_config.json").read_bytes())
    text = settings.get("chat_template") or locate(source, "chat_template.jinja").read_text("utf-8")
    special_tokens = {key: value for key, value in settings.items() if key.endswith("_token")}
    # A template is code from a download, hence the sandbox.
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(text, special_tokens)
    template.render(messages=[{"role": "user", "content": "Hello"}])  # a broken one fails here
    return template


def note(text: str, end: str = "\n") -> None:
    """Standard output is for the answers alone."""
    print(text, end=end, file=sys.stderr, flush=True)


@contextmanager
def or_exit(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub and each file format raise types of their own
        sys.exit(f"Cannot {action}: {error}")


def answer(model: Model, decoder: Decoder, messages: list[Message], length: int) -> str:
    """Prints the answer to the last message as it is written, and then the speed."""
    try:
        prompt = model.prompt(messages)
    except (TypeError, UnicodeError):  # the tokenizer's errors for bytes that were not decoded
        raise UnusableMessageError("The message is not valid Unicode text.") from None
    if len(prompt) >= decoder.context:
        raise UnusableMessageError(
            f"The conversation is too long: its {len(prompt)} tokens leave no room for an answer "
            f"in a --context of {decoder.context}."
        )
    began = time.perf_counter()
    first, count = decoder.prefill(prompt)
    speed = f"Prefill: {count} tokens, {count / (time.perf_counter() - began):.1f} tokens a second."
    tokens = takewhile(lambda token: token not in model.ends, islice(decoder.decode(first), length))
    written, times = print_as_written(tokens, model.tokenizer)
    if len(prompt) + len(written) == decoder.context:
        note(f"The answer was cut at the end of the --context of {decoder.context} tokens.")
    elif len(written) == length:
        note(f"The answer was cut at the --length of {length} tokens.")
    if (count := len(written) - 1) > 0:  # the first token came from the prefill
        speed += f" Decoding: {count} tokens, {count / (times[-1] - times[0]):.1f} tokens a second."
    note(speed)
    return model.tokenizer.decode(written)


def converse(model: Model, decoder: Decoder, length: int) -> None:
    note("Write a message. /new starts a new conversation, and Ctrl-D ends the chat.")
    messages: list[Message] = []
    while True:
        note("\n> ", end="")
        line = sys.stdin.buffer.readline().decode(sys.stdin.encoding, errors="replace")
        if not line:
            note("\nEnd of input.")
            return
        if line.strip() == "/new":
            messages = []
        elif line.strip():
            asked = [*messages, {"role": "user", "content": line.strip()}]
            try:
                content = answer(model, decoder, asked, length)
                messages = [*asked, {"role": "assistant", "content": content}]
            except UnusableMessageError as error:
                note(f"{error} Write a shorter message, or /new.")


def read_training_text(path: Path, encoding: str | None) -> str:
    try:
        text = read_text(path, encoding)
    except OSError as error:
        sys.exit(f"Cannot read {path}: {error.strerror}.")
    except ValueError as error:
        sys.exit(f"Cannot fine-tune: {error}.")
    cut = "" if text.is_complete else f", from its first {MAX_BYTES >> 20} MiB"
    note(f"{path.name}: {len(text.content):,} characters of {text.encoding}{cut}")
    return text.content


def finetune(
    model: Model, adapters: lora.Adapters, text: str, options: argparse.Namespace
) -> lora.Adapters:
    rng, tokens = np.random.default_rng(options.seed), model.encode(text) + model.ends[:1]
    adapters = adapters or lora.initial_adapters(model.config, rng)
    try:
        adapters, losses = lora.train(
            model.config, model.weights, adapters, tokens, options.steps, rng
        )
    except FloatingPointError as error:
        sys.exit(f"Cannot fine-tune: {error}.")
    note(f"The loss went from {losses[0]:.2f} to {losses[-1]:.2f}.")
    if options.save_adapters:
        with or_exit(f"write {options.save_adapters}"):
            lora.save(options.save_adapters, adapters)
        note(f"Saved. To chat with them again, pass --adapters {options.save_adapters}")
    return adapters


def parse(arguments: list[str]) -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown user)

    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("prompt", nargs="?", help="default: a conversation, read from standard input")
    add("--model", default=PUBLISHED, help="a name or a folder (default: %(default)s)")
    add("--dtype", choices=llama.DTYPES, default="bfloat16", help="default: %(default)s")
    add("--length", type=positive, default=256, help="the most tokens in an answer")
    add("--context", type=positive, default=2048, help="the most tokens in a conversation")
    add("--temperature", type=float, default=0, help="default: 0, which is greedy")
    add("--adapters", type=path, metavar="FILE", help="start with adapters that were saved")
    add = parser.add_argument_group("fine-tuning").add_argument
    add("--finetune", type=path, metavar="FILE", help="first train LoRA adapters on this text")
    add("--encoding", help="of the text (default: Unicode or Windows-1252)")
    add("--steps", type=positive, default=60, help="default: %(default)s")
    add("--save-adapters", type=path, metavar="FILE", help="where to keep the trained adapters")
    options = parser.parse_args(arguments)
    options.seed %= 2**31
    if not options.temperature >= 0:
        parser.error("--temperature must be 0 or more")
    if options.prompt is not None and not options.prompt.strip():
        parser.error("the prompt is empty")
    if target := options.save_adapters:  # checked now, or the training would be lost
        if not options.finetune:
            parser.error("--save-adapters needs --finetune")
        if target.is_dir() or not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
            parser.error(f"cannot write a file at {target}")
        if target.resolve() == options.finetune.resolve():
            parser.error("--save-adapters would overwrite the text")
    return options


def main(arguments: list[str]) -> None:
    options = parse(arguments)
    text = options.finetune and read_training_text(options.finetune, options.encoding)
    device, adapters = options.device, {}
    note(f"Loading {options.model} in {options.dtype} on {device} ({device.device_kind})")
    with jax.default_device(device):
        with or_exit(f"load {options.model}"):
            model = load(options.model, options.dtype)
        model = model._replace(weights=jax.device_put(model.weights, device))
        if options.adapters:
            with or_exit(f"load {options.adapters}"):
                adapters = lora.load(options.adapters, model.config)
        if text:
            adapters = finetune(model, adapters, text, options)

    note("Compiling")
    weights = model.weights | jax.device_put(adapters, device)
    context = min(options.context, model.config.context)
    decoder = Decoder(model.config, weights, context, options.temperature, options.seed)
    if options.prompt is None:
        converse(model, decoder, options.length)
        return
    try:
        answer(model, decoder, [{"role": "user", "content": options.prompt}], options.length)
    except UnusableMessageError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os._exit(1)
