"""Finds the optional package jaxe-sycl. The core loads its library when a program needs it."""

import importlib.util
import logging
import os

from jaxe import _library

logger = logging.getLogger("jaxe")

_DRIVERS_VARIABLE = "OCL_ICD_FILENAMES"


def is_installed() -> bool:
    return importlib.util.find_spec("jaxe_sycl") is not None


def _name_to_opencl_loader(driver: str) -> None:
    """SYCL takes only devices that the loader lists, and pip's CPU runtime is not registered."""
    drivers = os.environ.get(_DRIVERS_VARIABLE, "").split(os.pathsep)
    if driver not in drivers:
        os.environ[_DRIVERS_VARIABLE] = os.pathsep.join(filter(None, [*drivers, driver]))


def install(*, is_gpu: bool) -> None:
    if not is_installed():
        return
    try:
        import jaxe_sycl

        library, versions = jaxe_sycl.library_path(), jaxe_sycl.versions()
        if not is_gpu:
            _name_to_opencl_loader(str(jaxe_sycl.prefix() / "lib/libintelocl.so"))
    except ImportError as error:  # also of a distribution that is missing
        logger.warning("jaxe goes on without jaxe-sycl, whose installation is damaged: %s.", error)
        return
    _library.set_sycl_package(os.fsencode(library), versions.encode())
