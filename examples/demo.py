"""Train a small transformer on the characters of a text, and compare its speed with XLA:CPU's."""

import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax import Array
from tqdm import tqdm

import transformer
from command_line import DTYPES, argument_parser, positive
from text_file import MAX_BYTES, read_text
from transformer import Config, Weights

ROOT = Path(__file__).resolve().parent.parent
BATCH = 16
CONTEXT = 64
MAX_ALPHABET = 1024
STEPS = 600
TIMED_STEPS = 15

State = tuple[Weights, Any]  # with the optimiser's
Step = Callable[[State, Array | np.ndarray], tuple[State, Array]]


def load(paths: list[Path], encoding: str | None) -> str:
    texts = [read_text(path, encoding) for path in paths]
    for path, text in zip(paths, texts, strict=True):
        cut = "" if text.is_complete else f", from its first {MAX_BYTES >> 20} MiB"
        print(f"{path.name}: {len(text.content):,} characters of {text.encoding}{cut}")
    return "\n".join(text.content for text in texts)


def tokenize(text: str) -> tuple[list[str], np.ndarray]:
    """The alphabet, and the text as places in it. Characters too rare for it are left out."""
    alphabet = sorted(character for character, _ in Counter(text).most_common(MAX_ALPHABET))
    places = {character: place for place, character in enumerate(alphabet)}
    return alphabet, np.array([places[c] for c in text if c in places], np.int32)


def batches(tokens: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Windows at random places. They wrap around, so no text is too short."""
    while True:
        starts = rng.integers(len(tokens), size=(BATCH, 1))
        yield tokens.take(starts + np.arange(CONTEXT + 1), mode="wrap")


def make_config(vocabulary: int) -> Config:
    return Config(vocabulary, CONTEXT, width=128, heads=4, layers=2)


def make_optimizer(steps: int) -> Any:
    rate = optax.warmup_cosine_decay_schedule(1e-3, 5e-3, steps // 20, steps, 5e-4)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, b2=0.99))


def make_step(config: Config, optimizer: Any, dtype: str = "float32") -> Step:
    """The model computes in `dtype`. The state stays float32, or small updates would be lost."""

    def loss_of(weights: Weights, batch: Array) -> Array:
        logits, _ = transformer.forward(config, transformer.cast(weights, dtype), batch[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()

    def step(state: State, batch: Array) -> tuple[State, Array]:
        weights, optimizer_state = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state, weights)
        return (optax.apply_updates(weights, updates), optimizer_state), loss

    return jax.jit(step, donate_argnums=0)


def train(step: Step, state: State, data: Iterator[np.ndarray], steps: int) -> State:
    losses = []
    with tqdm(range(steps), "Training", unit="step", mininterval=0.5) as progress:
        for _ in progress:
            state, loss = step(state, next(data))
            losses.append(float(loss))
            progress.set_postfix_str(f"loss {losses[-1]:.2f}", refresh=False)
    print(f"The loss went from {losses[0]:.2f} to {losses[-1]:.2f}.")
    return state


def sample(
    config: Config, weights: Weights, prompt: np.ndarray, count: int, seed: int
) -> list[int]:
    """Writes half a context at a time, after the half before it."""
    half = CONTEXT // 2
    tokens: list[int] = prompt.take(range(half), mode="wrap").tolist()
    while len(tokens) < count:
        tokens += transformer.generate(
            config, weights, tokens[-half:], half, temperature=0.6, seed=seed + len(tokens)
        )
    return tokens[:count]


def step_seconds(step: Step, state: State, batch: np.ndarray, device: Any) -> float:
    state = jax.device_put(jax.tree.map(np.array, state), device)
    times = []
    for _ in range(1 + TIMED_STEPS):
        start = time.perf_counter()
        state, _ = jax.block_until_ready(step(state, batch))
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])  # the first may compile


def main(arguments: list[str]) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("texts", nargs="*", type=Path, help="default: jaxe's own manual")
    parser.add_argument("--encoding", help="of the texts (default: Unicode or Windows-1252)")
    parser.add_argument("--steps", type=positive, default=STEPS)
    parser.add_argument("--length", type=positive, default=400, help="of the sample")
    parser.add_argument("--dtype", choices=DTYPES, default="float32", help="default: %(default)s")
    options = parser.parse_args(arguments)
    paths = options.texts or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    try:
        alphabet, tokens = tokenize(load([path.expanduser() for path in paths], options.encoding))
    except OSError as error:
        sys.exit(f"Cannot read {error.filename}: {error.strerror}.")
    except ValueError as error:
        sys.exit(f"Cannot train: {error}.")

    device, rng = options.device, np.random.default_rng(options.seed)
    config = make_config(len(alphabet))
    weights = jax.device_put(transformer.initial_weights(config, rng), device)
    size = sum(weight.size for weight in weights.values())
    print(f"A transformer of {size:,} weights on {device} ({device.device_kind})", flush=True)
    optimizer = make_optimizer(options.steps)
    step, data = make_step(config, optimizer, options.dtype), batches(tokens, rng)
    with jax.default_device(device):
        state = jax.device_put((weights, jax.jit(optimizer.init)(weights)), device)
    state = train(step, state, data, options.steps)

    trained = transformer.cast(state[0], options.dtype)
    written = sample(config, trained, tokens, options.length, options.seed)
    print(f"\nA sample:\n{''.join(alphabet[token] for token in written)}\n", flush=True)
    ours = step_seconds(step, state, next(data), device)
    theirs = step_seconds(step, state, next(data), jax.devices("cpu")[0])
    print(
        f"One step: {ours * 1e3:.1f} ms on {device}, {theirs * 1e3:.1f} ms on XLA:CPU "
        f"({theirs / ours:.2f} times its speed)"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
