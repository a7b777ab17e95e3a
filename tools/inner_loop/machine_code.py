"""Reads the listings of Intel's GPU compiler: instructions, loops and their trip counts."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

TYPE_BYTES = {"b": 1, "ub": 1, "w": 2, "uw": 2, "hf": 2, "bf": 2, "q": 8, "uq": 8, "df": 8}
BRANCHES = {"goto", "jmpi", "while", "break"}
FLAG = re.compile(r"(f\d\.\d)<")
INSTRUCTION = re.compile(
    r"(?:\((?:W&?)?(?P<predicate>~?f\d\.\d)?[\w.]*\))?\s*(?P<name>[a-z]\S*)\s*"
    r"(?:\((?P<lanes>\d+)\|M\d+\))?\s*(?:\((?P<test>\w\w)\)(?P<flag>f\d\.\d))?(?P<operands>[^{]*)"
)


@dataclass(frozen=True)
class Instruction:
    name: str
    lanes: int
    predicate: str
    test: str
    flag: str
    operands: list[str]
    comment: str

    @property
    def opcode(self) -> str:
        return self.name.split(".")[0]

    @property
    def types(self) -> list[str]:
        return [operand.rpartition(":")[2] for operand in self.operands]


@dataclass(frozen=True)
class Loop:
    first: int
    last: int
    trips: int | None

    def holds(self, other: "Loop") -> bool:
        return self != other and self.first <= other.first and other.last <= self.last


class Constants:
    """Follows the registers and flags that come from immediates alone, such as loop counters."""

    OPERATIONS: ClassVar[dict[str, Callable[..., int]]] = {
        "mov": int,
        "add": operator.add,
        "and": operator.and_,
        "or": operator.or_,
        "shl": lambda value, by: value << (by & 63),
    }

    def __init__(self, register_bytes: int) -> None:
        self.register_bytes = register_bytes
        self.bytes: dict[int, int] = {}
        self.flags: dict[str, bool | None] = {}

    def holds(self, predicate: str) -> bool | None:
        value = self.flags.get(predicate.lstrip("~")) if predicate else True
        return value if value is None else value != predicate.startswith("~")

    def place(self, operand: str) -> range:
        found = re.fullmatch(r"r(\d+)\.(\d+)<.*>:(\w+)", operand)
        if not found:
            return range(0)
        size = TYPE_BYTES.get(found[3], 4)
        start = int(found[1]) * self.register_bytes + int(found[2]) * size
        return range(start, start + size)

    def read(self, operand: str) -> int | None:
        if found := re.fullmatch(r"(-?\d+|0x\w+):(?:u?[bwdq]|h?f)", operand):
            return int(found[1], 0)
        if flag := FLAG.match(operand):
            value = self.flags.get(flag[1])
            return None if value is None else -value
        place = self.place(operand)
        if not place or any(byte not in self.bytes for byte in place):
            return None
        raw = bytes(self.bytes[byte] for byte in place)
        return int.from_bytes(raw, "little", signed=":u" not in operand)

    def run(self, instruction: Instruction) -> None:
        runs = self.holds(instruction.predicate)
        if not instruction.operands or (runs is False and instruction.opcode != "sel"):
            return
        sources = [self.read(operand) for operand in instruction.operands[1:]]
        is_known = runs and None not in sources
        if instruction.flag and instruction.opcode != "sel":
            compares = is_known and instruction.opcode == "cmp"
            outcome = getattr(operator, instruction.test)(*sources) if compares else None
            self.flags[instruction.flag] = outcome
        # A kernel with many conditions parks its flags in registers, the loop's own among them.
        if flag := FLAG.match(instruction.operands[0]):
            is_copy = is_known and instruction.opcode == "mov"
            self.flags[flag[1]] = bool(sources[0]) if is_copy else None
        operation = self.OPERATIONS.get(instruction.opcode) if is_known else None
        place = self.place(instruction.operands[0])
        for offset in range(len(place) * instruction.lanes):
            self.bytes.pop(place.start + offset, None)
            if operation:
                shift = offset % len(place) * 8
                self.bytes[place.start + offset] = operation(*sources) >> shift & 255


class Kernel:
    """The machine code of one kernel."""

    def __init__(self, text: str, simd: int, register_bytes: int) -> None:
        self.simd = simd
        self.register_bytes = register_bytes
        self.registers = int(re.findall(r"numGRF=(\d+)", text)[0])
        self.spills = bool(re.search(r"//\.spill size [1-9]", text))
        self.code: list[Instruction] = []
        self.labels: dict[str, int] = {}
        for line in text.splitlines():
            statement, _, comment = (part.strip() for part in line.partition("//"))
            if statement.endswith(":"):
                self.labels[statement[:-1]] = len(self.code)
            elif found := INSTRUCTION.match(statement):
                fields = found.groupdict("")
                lanes, operands = int(fields.pop("lanes") or 1), fields.pop("operands").split()
                self.code.append(
                    Instruction(lanes=lanes, operands=operands, comment=comment, **fields)
                )
        ends = {target: at for at in range(len(self.code)) if (target := self.target(at)) <= at}
        self.loops = [Loop(first, last, self.trips(first, last)) for first, last in ends.items()]

    def target(self, at: int) -> int:
        """Where the work-items that take a branch go on."""
        instruction = self.code[at]
        labels = [self.labels[each] for each in instruction.operands if each in self.labels]
        return labels[-1] if instruction.opcode in BRANCHES and labels else at + 1

    def trips(self, first: int, last: int) -> int | None:
        constants = Constants(self.register_bytes)
        for instruction in self.code[:first]:
            constants.run(instruction)
        for trip in range(1, 1 << 16):
            can_end = False
            for at in range(first, last + 1):
                constants.run(self.code[at])
                if self.code[at].predicate and self.code[at].opcode in BRANCHES:
                    taken, target = constants.holds(self.code[at].predicate), self.target(at)
                    if taken is not None and (at == last or not first <= target <= last):
                        if taken != (at == last):
                            return trip
                        can_end = True
            if not can_end:
                break
        return None
