"""Option types that the examples share."""

import argparse
from typing import Any

import jax

DTYPES = ("float32", "bfloat16")


def device(platform: str) -> Any:
    """The first device of a platform."""
    try:
        return jax.devices(platform)[0]
    except RuntimeError as error:
        raise argparse.ArgumentTypeError(f"JAX has no {platform} device: {error}") from error


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--platform", dest="device", type=device, default="oneapi", help="default: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=0)
    return parser
