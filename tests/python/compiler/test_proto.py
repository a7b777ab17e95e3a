"""Our reading and writing of HloModuleProto, judged by the installed jaxlib."""

import collections
import random
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest
from jax import lax
from jaxlib import _hlo

from tests.python.compiler.modules import ROOT, from_function, processed, to_text, tool
from tests.python.ops.checks import integers, normal

# Fields that the oldest supported jaxlib does not have yet.
NEWER_FIELDS = {
    ("HloInstructionProto", "comparisonorder"),
    ("HloInstructionProto", "shufflemode"),
    ("LiteralProto", "f8e5m3fnus"),
}
NEWER_MESSAGES = {"ShuffleMode", "Rotate"}


def read_varint(data, position):
    value = shift = 0
    while True:
        value |= (data[position] & 127) << shift
        position, shift = position + 1, shift + 7
        if data[position - 1] < 128:
            return value, position


def read_fields(data, position=0):
    """The (number, value) pairs of a message, as far as they are integers or bytes."""
    while position < len(data) and data[position] >= 8 and data[position] & 7 in (0, 2):
        tag, position = read_varint(data, position)
        value, position = read_varint(data, position)
        if tag & 7 == 2:
            value, position = data[position : position + value], position + value
        yield tag >> 3, value


def described_messages():
    """{message: {field: number}}, from the descriptors that are compiled into jaxlib."""
    library = next(Path(jaxlib.__file__).parent.glob("libjax_common.*")).read_bytes()
    messages = {}

    def add(descriptor):
        parts = list(read_fields(descriptor))
        known = messages.setdefault(dict(parts)[1].decode(), {})
        for number, part in parts:
            if number == 2:
                field = dict(read_fields(part))
                known[field[1].decode().replace("_", "")] = field[3]
            elif number == 3:
                add(part)

    for name in [b"xla/service/hlo.proto", b"xla/xla_data.proto"]:
        for number, part in read_fields(library, library.index(bytes([10, len(name)]) + name)):
            if number == 4:
                add(part)
            elif number > 4:
                break
    return messages


def test_field_numbers_are_those_of_jaxlib():
    described = described_messages()
    header = (ROOT / "src/compiler/hlo/proto/proto_fields.h").read_text()
    declared = [
        (message, name.lower(), int(number))
        for message, body in re.findall(r"struct (\w+) \{(.*?)\}", header, re.DOTALL)
        for name, number in re.findall(r"k(\w+) =\s+(\d+)", body)
    ]
    assert len(declared) == header.count("=")
    for message, name, number in declared:
        may_be_missing = message in NEWER_MESSAGES or (message, name) in NEWER_FIELDS
        assert described.get(message, {}).get(name, number if may_be_missing else None) == number, (
            name
        )


def many_ops(x, indices, image):
    def step(carry, row):
        carry = lax.cond(row[0] > 0, jnp.tanh, jnp.negative, carry + row)
        return carry, carry.max()

    def pool(v):
        return lax.reduce_window(v, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 1), "SAME").sum()

    kernel = image[:, :1, :2, :3]
    return (
        x + 1,
        lax.scan(step, x[0], x),
        jnp.sort(x, 0),
        lax.top_k(x, 2),
        x[indices],
        jax.vmap(lambda row, i: row.at[i].max(2.0))(x, indices),
        lax.pad(x[::2, 1:], 1.0, [(1, -1, 2), (0, 3, 0)])[::-1],
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, indices[:2], (2, 2)), indices[2:]),
        jnp.einsum("ab,cb->ca", x, x, precision="high"),
        lax.conv_general_dilated(
            image, kernel, (2, 1), [(1, 0), (2, 1)], (1, 2), (2, 1), feature_group_count=2
        ),
        jax.grad(pool)(image),
        jnp.cumsum(x, 1),
        lax.reduce_precision(x, 5, 3),
        jnp.fft.rfft(x),
        lax.linalg.triangular_solve(x[:, :4], x, left_side=True, transpose_a=True),
        lax.rng_bit_generator(
            indices.astype("uint32"), (3,), algorithm=lax.RandomAlgorithm.RNG_THREE_FRY
        ),
        lax.ragged_dot(x, jnp.stack([x.T, x.T]), indices[:2]),
        jax.ffi.ffi_call(
            "handler", x, input_layouts=[(1, 0)], output_layouts=(1, 0), input_output_aliases={0: 0}
        )(x, n=3),
    )


def constants():
    names = "bool int2 uint4 int8 uint16 int32 uint32 float16 bfloat16 float32 complex64"
    names += " float8_e4m3fn float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn"
    return [
        jnp.asarray(np.array([[1, -2, 0], [4, 1, -1]]).astype(jnp.dtype(n))) for n in names.split()
    ]


@pytest.fixture(scope="module")
def varied():
    arguments = normal(4, 6), integers(0, 4, 4), normal(2, 2, 5, 6)
    return from_function(many_ops, *arguments, donate_argnums=0)


def lines_of(proto):
    """Without what depends on the order of instructions, and without unread tuple elements."""
    text = re.sub(r"stack_frame_id=\d+|^\d+ .*", "frame", to_text(proto), flags=re.MULTILINE)
    mentions = collections.Counter(re.findall(r"%[\w.-]+", text))
    return sorted(
        line
        for line in text.splitlines()
        if "get-tuple-element(" not in line or mentions[line.split()[0]] != 1
    )


def test_round_trip_loses_nothing(varied):
    for proto in [varied, from_function(constants)]:
        assert lines_of(processed("copy", proto)) == lines_of(proto)


def test_xla_accepts_the_compiled_module_and_its_schedule(varied):
    module = _hlo.HloModule.from_serialized_hlo_module_proto(processed("compile", varied))
    module.schedule().verify()
    text = module.to_string()
    assert "is_scheduled=true" in text
    assert "input_output_alias={ {0}: (0, {}" in text
    assert "test_proto.py" in text


def test_damaged_modules_are_refused_or_compiled_but_never_crash():
    small = from_function(
        lambda x, i: many_ops(x, i, jnp.ones((2, 2, 5, 6)))[1:12], normal(4, 6), integers(0, 4, 4)
    )
    generator = random.Random(0)
    numbers = [i for i, byte in enumerate(small) if byte < 32]
    outcomes = []
    for _ in range(300):
        damaged = bytearray(small)
        damaged[generator.choice(numbers)] = generator.choice([0, 1, 2, 3, 5, 11, 13, 17, 127])
        result = tool("compile", bytes(damaged))
        assert b"internal error" not in result.stderr
        outcomes.append(result.returncode)
    assert set(outcomes) == {0, 1}
