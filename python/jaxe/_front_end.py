"""Turns the StableHLO that JAX sends into the HLO that the core reads, with the user's jaxlib."""

import ctypes
import re
from collections.abc import Iterator

from jaxe import _library, _partitioner
from jaxe._jax import modules, xla

_MEMORY_KIND = "mhlo.memory_kind"
_LAYOUT = "mhlo.layout_mode"


def _minor_to_major(port: modules.Port) -> bytes:
    """Empty for row-major."""
    layout = port.attributes.get(_LAYOUT, "default")
    if layout in ("default", "auto"):
        return b""
    # JAX adds the size of an element that is packed.
    if not (dims := re.fullmatch(r"\{([\d,]*)(:E\([124]\))?\}", layout)):
        raise NotImplementedError(
            f"jaxe has no tiled layouts, and cannot give {port.role} {port.position} "
            f"the layout {layout}"
        )
    order = [int(dim) for dim in re.findall(r"\d+", dims[1])]
    return b"" if order == list(reversed(range(port.rank))) else bytes(order)


def _parts(code: bytes, options: bytes) -> Iterator[tuple[str, bytes]]:
    # The conversion drops these attributes. Few programs have any, and reading them takes a parse.
    if _MEMORY_KIND.encode() in code or _LAYOUT.encode() in code:
        for port in modules.ports_of(code):
            yield f"{port.role}_layout", _minor_to_major(port)
            yield f"{port.role}_memory_kind", port.attributes.get(_MEMORY_KIND, "device").encode()
    partitions, overrides = xla.read_options(options) if options else (1, [])
    if overrides:
        _partitioner.check_compiler_options(overrides)
    if partitions > 1:
        yield "module", _partitioner.partition(code, options)
    else:
        yield "module", xla.stablehlo_to_hlo(code)


@_library.FrontEnd
def convert(address: int, size: int, options: int, options_size: int, reply: int) -> None:
    try:
        parts = list(
            _parts(ctypes.string_at(address, size), ctypes.string_at(options, options_size))
        )
    except NotImplementedError as error:
        parts = [("unimplemented", str(error).encode())]
    except Exception as error:
        parts = [("invalid", f"cannot convert the program to HLO: {error}".encode())]
    for name, value in parts:
        _library.reply(reply, name.encode(), value, len(value))
