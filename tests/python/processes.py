"""Settings are read when the plugin starts, so tests of them run in processes of their own."""

import os
import subprocess
import sys
import textwrap

# Whether this process's device hides its memory from the host.
EMULATED_MEMORY = bool(os.environ.get("JAXE_TARGET"))

# For GPU kernels with dozens of barriers. This pass of Intel's CPU compiler reads freed memory
# there, and now and then crashes; MALLOC_PERTURB_ shows it.
MANY_BARRIERS = {
    "CL_CONFIG_LLVM_OPTIONS": "-opt-disable=sycl-kernel-reduce-cross-barrier-values "
    "-opt-bisect-verbose=false"
}

_PRELUDE = "import jax, jax.numpy as jnp, numpy as np, pytest\n"


def run_python(*arguments, succeeds=True, launcher=(), **variables):
    """A variable that is None is removed."""
    environment = {name: v for name, v in {**os.environ, **variables}.items() if v is not None}
    result = subprocess.run(
        [*launcher, sys.executable, *map(str, arguments)],
        env={name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result


def run_script(script, **options):
    return run_python("-c", _PRELUDE + textwrap.dedent(script), **options)
