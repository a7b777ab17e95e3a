"""The files of JAX's test suite: which of them apply to jaxe, and in how many processes."""

from fnmatch import fnmatchcase
from pathlib import Path

PROCESSES_OF_A_JOB = 4  # as in JAX's own runs

LEFT_OUT = {
    "TPU": ["pallas/tpu_*", "multiprocess/tpu_*"],
    "Mosaic": ["mosaic/*", "mosaic_test", "pallas/mgpu_*", "pallas/mosaic_*"],
    "CUDA libraries": [
        "cudnn_fusion_test",
        "experimental_rnn_test",
        "fused_attention_stablehlo_test",
        "magma_linalg_test",
        "multiprocess_gpu_test",
        "pallas/gpu_*",
        "pallas/lax_lowerings/gpu/*",
        "pallas/triton_*",
        "scaled_matmul_stablehlo_test",
    ],
}


def files_in(tests: Path) -> list[str]:
    """The names, such as pallas/ops_test, of all files that are not left out."""
    names = (
        path.relative_to(tests).with_suffix("").as_posix() for path in tests.rglob("*_test.py")
    )
    patterns = [pattern for patterns in LEFT_OUT.values() for pattern in patterns]
    return sorted(name for name in names if not any(fnmatchcase(name, p) for p in patterns))


def processes_for(file: str) -> int:
    return PROCESSES_OF_A_JOB if file.startswith("multiprocess/") else 1
