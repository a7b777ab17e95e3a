"""What a kernel's hot loop costs, and the share of a GPU's peak that this allows.

A trip, with its inner loops multiplied out, takes as long as the busiest of four units:

  matrix   a dpas holds it for its multiply-adds over the unit's rate
  float    one clock for each register of an instruction's widest operand
  integer  the same
  memory   shared by a core's vector engines: limited in messages and in bytes

The bound is the least time that the problem allows, by its multiply-adds or by its bytes, over the
time of those trips or of the plan's bytes. Units overlap perfectly, and latency, barriers, bank
conflicts, cache misses and all code outside the hot loop are free. So a low bound proves a kernel
slow, and a high one proves nothing: watch "waits" too, the global loads that follow one another.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tools.inner_loop.gpus import Gpu
from tools.inner_loop.machine_code import BRANCHES, TYPE_BYTES, Instruction, Kernel, Loop

FLOAT_TYPES = {"f", "hf", "bf", "df"}
CONTROL = BRANCHES | {"join", "if", "else", "endif", "nop", "sync"}
UNITS = ("matrix", "float", "integer", "memory")

Counts = defaultdict[str, float]


class UncountableError(Exception):
    """The model does not apply to the kernel."""


class UnfitError(Exception):
    """The kernel does not build, spills, or uses what the GPU lacks."""


@dataclass(frozen=True)
class Work:
    """What a problem needs, however it is computed."""

    arithmetic: str  # the type whose peak applies
    macs: int
    least_bytes: int


@dataclass(frozen=True)
class Bound:
    kernel: Kernel
    trips: int
    trip: Counts
    allowed: dict[str, float]  # the share of the peak, by each thing that limits it
    roof: str

    @property
    def limit(self) -> str:
        return min(self.allowed, key=self.allowed.__getitem__)

    @property
    def share(self) -> float:
        return self.allowed[self.limit]


def message(instruction: Instruction, gpu: Gpu) -> tuple[str, int, int]:
    """A send's kind, the bytes of registers that it fills or reads, and how many are of use."""
    text = " ".join([instruction.name, *instruction.operands, instruction.comment])
    if "block2d" in text and not gpu.has_2d_blocks:
        raise UnfitError("ocloc accepts 2D block messages, but this GPU has none")
    if found := re.search(r"barrier|fence\S*", text):
        return found[0], 0, 0
    stores = bool(re.search(r"store|write|atomic", text))
    if found := re.search(r"wr:\w+\+(\d+), rd:(\d+)", text):
        registers = int(found[1 if stores else 2])
    else:
        registers = int(instruction.types[-1 if stores else 0])
    if not registers:
        return "prefetch", 0, 0
    is_local = re.search(r"\.slm|send\.dc.* 0x\w{6}FE ", text)
    size = registers * gpu.register_bytes
    narrow = re.search(r"d(8|16)u32|byte \w+ \w+ (8|16)b", text)
    useful = instruction.lanes * int(narrow[1] or narrow[2]) // 8 if narrow else size
    return f"{'local' if is_local else 'global'} {'store' if stores else 'load'}", size, useful


def costs(instruction: Instruction, gpu: Gpu) -> Iterator[tuple[str, float]]:
    """What one instruction adds to the counts, and to the clocks of the units."""
    opcode, types, lanes = instruction.opcode, instruction.types, instruction.lanes
    if opcode in CONTROL:
        yield "control", 1
    elif opcode.startswith(("send", "load", "store", "atomic")):
        kind, size, useful = message(instruction, gpu)
        yield kind, 1
        yield f"{kind} bytes", useful
        yield "memory clocks", max(1 / gpu.core_messages, size / gpu.core_bytes) * gpu.engines
    elif opcode.startswith("dpas"):
        depth, rows = map(int, instruction.name.split(".")[1].split("x"))
        in_a_word = {"tf32": 1, "bf": 2, "hf": 2, "b": 4, "ub": 4}.get(types[-1], 8)
        yield "dpas", 1
        yield "macs", depth * in_a_word * rows * lanes
        yield "matrix clocks", depth * 2 * rows * lanes / gpu.matrix_macs
    else:
        is_float = types[0] in FLOAT_TYPES
        multiplies = opcode == "dp4a" or (is_float and opcode in ("mad", "mac", "mul"))
        yield "mad" if multiplies else "mov" if opcode == "mov" else "other ALU", 1
        yield "macs", multiplies * lanes * (4 if opcode == "dp4a" else 1)
        widest = max(TYPE_BYTES.get(each, 4) for each in types)
        unit = "float" if is_float else "integer"
        yield f"{unit} clocks", math.ceil(lanes * widest / gpu.register_bytes)


def one_trip(kernel: Kernel, loop: Loop, gpu: Gpu) -> Counts:
    inner = [each for each in kernel.loops if loop.holds(each)]
    if any(each.trips is None for each in inner):
        raise UncountableError("a loop inside the hot loop has no constant trip count")
    total: Counts = defaultdict(int)
    waits = {}
    for at in range(loop.first, loop.last + 1):
        around = tuple(each for each in inner if each.first <= at <= each.last)
        repeats = math.prod(each.trips or 1 for each in around)
        for name, amount in costs(kernel.code[at], gpu):
            total[name] += amount * repeats
            if name == "global load":
                waits[around] = repeats
    total["waits"] = sum(waits.values())
    return total


def hot_loop(kernel: Kernel, gpu: Gpu) -> tuple[int, Counts]:
    """The trips and the counts of the loop of known length that multiplies most."""
    counted = [loop for loop in kernel.loops if loop.trips]
    outermost = [loop for loop in counted if not any(each.holds(loop) for each in counted)]
    loops = [(loop.trips or 1, one_trip(kernel, loop, gpu)) for loop in outermost]
    nothing: Counts = defaultdict(int)
    return max(loops, key=lambda loop: loop[0] * loop[1]["macs"], default=(0, nothing))


def bound(work: Work, gpu: Gpu, launches: list[tuple[Kernel, int]], moved: int) -> Bound:
    """From the launch that multiplies most. Each has its work-items; all get `moved` bytes."""
    if any(kernel.spills for kernel, _ in launches):
        raise UnfitError("a kernel spills registers")
    loops = [(kernel, items // kernel.simd, *hot_loop(kernel, gpu)) for kernel, items in launches]
    kernel, threads, trips, trip = max(
        loops, key=lambda each: max(each[1], 1) * each[2] * each[3]["macs"]
    )
    if not trip["macs"]:
        raise UncountableError("no loop with a constant trip count multiplies")
    if sum(bool(each["dpas"]) for *_, each in loops) > 1:
        raise UncountableError("several kernels share the work")
    # A loop of unknown length may be around the hot one, but all of the problem must pass through.
    all_trips = max(
        threads * trips,
        work.macs / trip["macs"],
        work.least_bytes / (trip["global load bytes"] or math.inf),
    )
    engines = gpu.cores * gpu.engines
    peak = engines * gpu.engine_macs(work.arithmetic)
    least = max(work.macs / peak, work.least_bytes / gpu.memory_bytes)
    units = {unit: trip[f"{unit} clocks"] for unit in UNITS}
    allowed = {unit: least * engines / (all_trips * each) for unit, each in units.items() if each}
    allowed["plan's bytes"] = least * gpu.memory_bytes / moved
    roof = "arithmetic" if least == work.macs / peak else "bandwidth"
    return Bound(kernel, trips, trip, allowed, roof)
