"""Scientific programs: thin products, small eigenproblems, and FFTs of awkward lengths.

They are compared as those of workloads.py are. No output depends on the sign or phase of an
eigenvector.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.signal import fftconvolve

from benchmarks.workloads import PyTree, Workload, _normal


def _complex_normal(rng: np.random.Generator, *shape: int, std: float = 1.0) -> np.ndarray:
    return _normal(rng, *shape, std=std) + 1j * _normal(rng, *shape, std=std)


def _adjoint(a: Any) -> Any:
    return a.conj().swapaxes(-1, -2)


def poisson_likelihood() -> Workload:
    """A Poisson regression on 50,000 rows of 18 features, scored for 40 proposals in turn."""
    rng = np.random.default_rng(102)
    rows, features = 50_000, 18
    x = _normal(rng, rows, features)
    counts = rng.poisson(np.exp(x @ _normal(rng, features, std=0.1))).astype(np.float32)

    def score(proposals: Array, x: Array, counts: Array) -> Array:
        def log_likelihood(weights: Array) -> Array:
            log_rate = x @ weights
            return jnp.sum(counts * log_rate - jnp.exp(log_rate))

        return lax.map(log_likelihood, proposals)

    return Workload(score, (_normal(rng, 40, features, std=0.1), x, counts), 1e-4)


def band_structure() -> Workload:
    """Bands and density of states of a 12-orbital tight-binding model at 625 wave vectors."""
    rng = np.random.default_rng(103)
    orbitals, side = 12, 25
    neighbours = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.float32)
    hopping = _complex_normal(rng, len(neighbours), orbitals, orbitals, std=0.2)
    wave_vectors = np.float32(np.indices((side, side)).reshape(2, -1).T * 2 * np.pi / side)

    def bands(hopping: Array, wave_vectors: Array) -> tuple[Array, Array]:
        half = jnp.einsum("kn,nab->kab", jnp.exp(1j * wave_vectors @ neighbours.T), hopping)
        energies = jnp.linalg.eigvalsh(half + _adjoint(half))
        offsets = energies[..., None] - jnp.linspace(-5, 5, 32)
        return energies, jnp.exp(-8 * offsets**2).mean((0, 1))

    return Workload(bands, (hopping, wave_vectors), 1e-4)


def covariance_logarithms() -> Workload:
    """Log-Euclidean features of 600 covariance matrices of 16 channels."""
    rng = np.random.default_rng(104)
    trials, channels, samples = 600, 16, 64

    def features(signals: Array) -> tuple[Array, Array]:
        values, vectors = jnp.linalg.eigh(signals @ _adjoint(signals) / samples)
        logarithms = (vectors * jnp.log(values)[:, None]) @ _adjoint(vectors)
        return logarithms, jnp.linalg.norm(logarithms - logarithms.mean(0), axis=(1, 2))

    return Workload(features, (_normal(rng, trials, channels, samples),), 1e-4)


def hubbard_mean_field() -> Workload:
    """150 self-consistent iterations on 14 sites, with one eigenproblem for each spin."""
    rng = np.random.default_rng(105)
    sites = 14
    hopping = np.diag(_normal(rng, sites, std=0.5)) - np.eye(sites, k=1) - np.eye(sites, k=-1)

    def solve(hopping: Array, density: Array) -> PyTree:
        def step(density: Array, _: None) -> tuple[Array, Array]:
            field = 1.5 * (density[::-1, :, None] - 0.5) * jnp.eye(sites)
            energies, orbitals = jnp.linalg.eigh(hopping + field)
            filling = jax.nn.sigmoid(-3 * energies)
            new = jnp.einsum("sin,sn->si", orbitals**2, filling)
            return 0.9 * density + 0.1 * new, jnp.sum(filling * energies)

        return lax.scan(step, density, None, length=150)

    return Workload(solve, (np.float32(hopping), rng.random((2, sites), np.float32)), 1e-4)


def richardson_lucy() -> Workload:
    """Three deconvolution steps on a 500 x 500 image, by FFTs of 530 = 2 x 5 x 53 points."""
    rng = np.random.default_rng(106)
    offsets = np.arange(-15, 16)
    blur = np.exp(-(offsets[:, None] ** 2 + 2 * (offsets - 1) ** 2) / 40)
    image = 1 + rng.random((500, 500), np.float32)

    def restore(image: Array, blur: Array) -> Array:
        def step(_: Array, estimate: Array) -> Array:
            ratio = image / fftconvolve(estimate, blur, "same")
            return estimate * fftconvolve(ratio, blur[::-1, ::-1], "same")

        return lax.fori_loop(0, 3, step, image)

    return Workload(restore, (image, np.float32(blur / blur.sum())), 1e-4)


def code_acquisition() -> Workload:
    """Circular correlation of 1000 blocks with a spreading code of 1023 = 3 x 11 x 31 chips."""
    rng = np.random.default_rng(107)
    blocks, length = 1000, 1023
    code = rng.choice([-1, 1], length).astype(np.complex64)
    received = _complex_normal(rng, blocks, length) + np.roll(code, 40)

    def correlate(received: Array, code: Array) -> Array:
        return jnp.abs(jnp.fft.ifft(jnp.fft.fft(received) * jnp.fft.fft(code).conj())) ** 2

    return Workload(correlate, (received, code), 1e-4)


def real_spectra() -> Workload:
    """Spectra of 2000 real records for each of three lengths: 365, 437 and 1000 samples."""
    rng = np.random.default_rng(108)
    records = [_normal(rng, 2000, samples) for samples in (365, 437, 1000)]

    def spectra(records: list[Array]) -> list[Array]:
        return [jnp.fft.rfft(x) for x in records]

    return Workload(spectra, (records,), 1e-4)


def normal_equations() -> Workload:
    """Gram matrix and least-squares fit of a million rows of 8 features: a test of long sums."""
    rng = np.random.default_rng(109)
    x = _normal(rng, 1_000_000, 8)
    y = x @ _normal(rng, 8) + _normal(rng, len(x), std=0.1)

    def fit(x: Array, y: Array) -> tuple[Array, Array]:
        gram = x.T @ x
        return gram, jnp.linalg.solve(gram, y @ x)

    return Workload(fit, (x, y), 1e-4)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    build.__name__: build
    for build in (
        poisson_likelihood,
        band_structure,
        covariance_logarithms,
        hubbard_mean_field,
        richardson_lucy,
        code_acquisition,
        real_spectra,
        normal_equations,
    )
}
