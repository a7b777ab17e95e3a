"""The rates of the GPUs whose machine code is counted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    """Rates are for one clock. The memory unit's are generous guesses; the rest are Intel's."""

    device: str  # for ocloc, which takes the first stepping unless it is told another
    cores: int
    engines: int  # vector engines in a core
    register_bytes: int
    matrix_macs: int  # of an engine, in bfloat16
    core_bytes: int  # between a core's registers and its cache or local memory
    core_messages: int
    memory_bytes: int
    has_2d_blocks: bool
    lacks: tuple[str, ...] = ()  # types

    def engine_macs(self, arithmetic: str) -> int:
        """The most multiply-adds of that type. float64 is taken to be as wide as its registers."""
        return {
            "int8": self.matrix_macs * 2,
            "bfloat16": self.matrix_macs,
            "float16": self.matrix_macs,
            "tf32": self.matrix_macs // 2,
            "float32": self.register_bytes // 4,
            "float64": self.register_bytes // 8,
        }[arithmetic]


# Arc A770: 560 GB/s at 2.1 GHz. A tile of a Max 1550: 1638 at 1.6. Arc B580: 456 at 2.67.
GPUS = {
    "dg2": Gpu("0x56a0", 32, 16, 32, 64, 256, 2, 267, False, lacks=("tf32", "float64")),
    "pvc": Gpu("0x0bd5 -revision_id 47", 64, 8, 64, 256, 512, 1, 1024, True),
    "bmg": Gpu("0xe20b", 20, 8, 64, 128, 256, 1, 171, True),
}
