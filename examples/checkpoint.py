"""Finds a published model's files, and reads weights from them."""

from collections.abc import Mapping
from pathlib import Path

import huggingface_hub
import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, which checkpoints are often stored in)
import numpy as np
from safetensors.numpy import load_file

Shapes = Mapping[str, tuple[int, ...]]


def locate(source: str, file: str) -> Path:
    """A file of a folder, or of a model on Hugging Face, whose client shows its progress."""
    if Path(source).is_dir():
        return Path(source, file)
    return Path(huggingface_hub.hf_hub_download(source, file))


def read_weights(path: Path, shapes: Shapes, prefix: str = "") -> dict[str, np.ndarray]:
    """The weights that `shapes` names. In the file, their names may start with `prefix`."""
    stored = {name.removeprefix(prefix): weight for name, weight in load_file(path).items()}
    for name, shape in shapes.items():
        if name not in stored or stored[name].shape != shape:
            raise ValueError(f"{path.name} has no {name} of shape {shape}")
    return {name: stored[name] for name in shapes}
