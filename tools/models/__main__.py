"""Check the demo's training, GPT-2 and SmolLM2 against XLA:CPU, in float32 and bfloat16.

Runs on the oneapi device, so JAXE_TARGET picks the kernels. Exits 1 if an error is too large.
"""

import argparse
import sys

import jax

from tools.models.agreement import compare
from tools.models.programs import MODELS


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.models", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MODELS)} (default: all)")
    names = parser.parse_args().names or [*MODELS]
    if unknown := set(names) - set(MODELS):
        parser.error(f"no model is called {', '.join(sorted(unknown))}")
    device = jax.devices("oneapi")[0]
    print(f"Relative errors of {device.device_kind} against XLA:CPU in float32", flush=True)
    passed = True
    for name in names:
        for found in compare(MODELS[name]):
            print(
                f"{name:7} {found.dtype:9} {found.output:13} {found.error:.1e}",
                f"(allowed: {found.allowed:.1e}) {'ok' if found.passes else 'MISSED'}",
                flush=True,
            )
            passed &= found.passes
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
