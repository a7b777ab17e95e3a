"""Selects the backend, and keeps the tests' kernels out of the user's cache."""

import atexit
import os
import shutil
import tempfile

os.environ.setdefault("JAX_PLATFORMS", "oneapi,cpu")
# Most tests are of single ops, which would else not meet the kernels that larger programs get.
os.environ.setdefault("JAXE_DEBUG", "specialized")
if "JAXE_CACHE_DIR" not in os.environ:
    os.environ["JAXE_CACHE_DIR"] = tempfile.mkdtemp(prefix="jaxe-tests-")
    atexit.register(shutil.rmtree, os.environ["JAXE_CACHE_DIR"], ignore_errors=True)
