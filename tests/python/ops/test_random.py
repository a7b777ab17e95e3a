import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

from tests.python.ops.checks import check, normal
from tools.compare import Tolerance

SEED = np.uint32(2024)


@pytest.mark.sample
@pytest.mark.parametrize("shape", [(), (7,), (33, 5), (200_003,)])
def test_bits_are_those_of_xla(shape):
    check(lambda seed: random.bits(random.key(seed), shape), SEED)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint64"])
def test_bits_of_other_widths(dtype):
    check(lambda seed: random.bits(random.key(seed), (5, 7), dtype), np.int64(2**40 + 3))


def test_the_older_threefry_layout():
    with jax.threefry_partitionable(False):
        check(lambda seed: random.bits(random.key(seed), (3, 11)), SEED)


def test_derived_keys():
    def derive(seed):
        keys = random.split(random.key(seed), 5)
        return keys, jax.vmap(random.fold_in)(keys, jnp.arange(5))

    check(derive, SEED)


def test_a_key_carried_through_a_loop():
    def draw(key, _):
        key, subkey = random.split(key)
        return key, random.bits(subkey, (3,))

    check(lambda seed: lax.scan(draw, random.key(seed), length=9), SEED)


EXACT_SAMPLERS = {
    "uniform": lambda key: random.uniform(key, (9, 13)),
    "bfloat16": lambda key: random.uniform(key, (41,), jnp.bfloat16),
    "randint": lambda key: random.randint(key, (41,), -5, 1000),
    "bernoulli": lambda key: random.bernoulli(key, 0.3, (9, 13)),
    "permutation": lambda key: random.permutation(key, 1001),
    "categorical": lambda key: random.categorical(key, normal(19, 50)),
}


@pytest.mark.parametrize("name", EXACT_SAMPLERS)
def test_samples_are_those_of_xla(name):
    check(lambda seed: EXACT_SAMPLERS[name](random.key(seed)), SEED)


def test_normal_samples():
    # Far out in the tails, the inverse error function magnifies the rounding of its logarithm.
    tolerance = Tolerance(of_element=128)
    check(lambda seed: random.normal(random.key(seed), (5003,)), SEED, tolerance=tolerance)
