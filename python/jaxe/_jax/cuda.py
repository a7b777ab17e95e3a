"""What JAX has only for CUDA and ROCm, though libraries ask for it on any "gpu"."""

from collections.abc import Callable
from typing import Any

from jax._src.cudnn import fused_attention_stablehlo, scaled_matmul_stablehlo
from jax._src.interpreters import mlir
from jax._src.lib import gpu_rnn
from jax.experimental import rnn

from jaxe._jax import PLATFORM, backend
from jaxe._jax.patching import intercept, intercept_object

scaled_matmul_p = scaled_matmul_stablehlo._scaled_matmul_p


def lstm_is_ours() -> bool:
    """It is chosen while tracing, when the program's device is not known yet."""
    has_library = hasattr(gpu_rnn, "compute_rnn_workspace_reserve_space_sizes")
    return not has_library or backend.is_ours(backend.default_device())


def replace_lstm(ours: Callable[..., Any]) -> None:
    """The whole function, because its primitives have no batching or higher derivatives."""

    def choose(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return (ours if lstm_is_ours() else stock)(*args, **kwargs)

    intercept_object(rnn.lstm, choose)


def lower_scaled_matmul() -> None:
    """To `lax.scaled_dot`, as newer versions of JAX do by themselves."""
    rules = mlir._platform_specific_lowerings
    rules[PLATFORM].setdefault(scaled_matmul_p, rules["rocm"][scaled_matmul_p])


def explain_missing_cudnn() -> None:
    """Libraries probe for cuDNN by catching this error, so it keeps its type and first words."""

    def check(stock: Callable[[], int]) -> int:
        try:
            return stock()
        except RuntimeError as error:
            raise RuntimeError(
                f"{error} It is for NVIDIA's GPUs. On a oneAPI device, call "
                'jax.nn.dot_product_attention with implementation="xla" or None '
                "(in Keras, leave flash_attention at None)."
            ) from None

    intercept(fused_attention_stablehlo.check_cudnn_version, check)
