"""Train the demo's transformer data- and tensor-parallel, and compare its loss with one device's.

On four devices:              JAXE_CPU_DEVICES=4 python train_sharded.py
On two processes of two:      JAXE_CPU_DEVICES=2 mpiexec -n 2 python train_sharded.py
"""

import argparse
import itertools
import os
import sys
from typing import Any

import jax
import numpy as np
import optax
from jax import NamedSharding, P
from jax.sharding import Mesh

import demo
import transformer
from command_line import positive

WIDTH = 128
TOLERANCE = 1e-4
LAUNCHER_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")

# The first product of a pair is split by columns and the second by rows, so that a pair needs one
# all-reduce. The other weights are replicated.
SPLITS = {
    "c_attn.weight": P(None, "model"),
    "c_attn.bias": P("model"),
    "c_fc.weight": P(None, "model"),
    "c_fc.bias": P("model"),
    "c_proj.weight": P("model", None),
}


def split_of(name: str) -> P:
    return next((spec for ending, spec in SPLITS.items() if name.endswith(ending)), P())


def place(mesh: Mesh, spec: P, array: np.ndarray) -> jax.Array:
    """Every process has the whole array, and gives its own devices their shares."""
    return jax.make_array_from_callback(array.shape, NamedSharding(mesh, spec), array.__getitem__)


def train(mesh: Mesh, options: argparse.Namespace) -> np.ndarray:
    """The loss at each step. The step is the demo's own: only the arrays say how it is split."""
    alphabet, tokens = demo.tokenize((demo.ROOT / "README.md").read_text())
    config = transformer.Config(len(alphabet), demo.CONTEXT, WIDTH, heads=4, layers=options.layers)
    rng = np.random.default_rng(options.seed)
    initial = transformer.initial_weights(config, rng)
    optimizer = optax.sgd(0.05, momentum=0.9)
    weights = {name: place(mesh, split_of(name), array) for name, array in initial.items()}
    state: Any = weights, optimizer.init(weights)
    shardings = jax.tree.map(lambda array: array.sharding, state)
    step = jax.jit(
        demo.make_step(config, optimizer),
        out_shardings=(shardings, NamedSharding(mesh, P())),
        donate_argnums=0,
    )
    losses = []
    for batch in itertools.islice(demo.batches(tokens, rng), options.steps):
        state, loss = step(state, place(mesh, P("data"), batch))
        losses.append(loss)
    return np.array(losses)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--platform", default="oneapi", help="default: %(default)s")
    parser.add_argument("--model-parallel", type=positive, default=2, help="devices for a layer")
    parser.add_argument("--layers", type=positive, default=2)
    parser.add_argument("--steps", type=positive, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if any(name in os.environ for name in LAUNCHER_VARIABLES):
        jax.distributed.initialize()

    devices = np.array(jax.devices(options.platform))
    rows, left_over = divmod(len(devices), options.model_parallel)
    if left_over or demo.BATCH % rows or WIDTH % options.model_parallel:
        sys.exit(
            f"Cannot split a batch of {demo.BATCH} and each layer {options.model_parallel} ways "
            f"over {len(devices)} device(s). JAXE_CPU_DEVICES=4 presents the CPU as four."
        )
    axes = "data", "model"
    together = train(Mesh(devices.reshape(rows, -1), axes), options)
    if jax.process_index(options.platform) > 0:
        return
    alone = train(Mesh(np.array([jax.local_devices(backend=options.platform)[:1]]), axes), options)

    print(f"Loss on {rows} x {options.model_parallel} devices (data x model), and on one")
    for step, losses in enumerate(zip(together, alone, strict=True)):
        print(f"{step:4} {losses[0]:10.6f} {losses[1]:10.6f}")
    difference = np.abs(together - alone).max()
    print(f"The largest difference is {difference:.1e}")
    if not difference < TOLERANCE:
        sys.exit(f"That is more than {TOLERANCE}.")


if __name__ == "__main__":
    main(sys.argv[1:])
