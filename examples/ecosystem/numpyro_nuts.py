"""Samples a logistic regression's posterior with NumPyro's NUTS."""

from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.infer import MCMC, NUTS

# A chain magnifies rounding errors. In double precision two backends keep to the same path.
numpyro.enable_x64()


def model(features: Array, outcomes: Array) -> None:
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    weights = numpyro.sample("weights", dist.Normal(0, spread).expand([features.shape[1]]))
    numpyro.sample("outcomes", dist.Bernoulli(logits=features @ weights), obs=outcomes)


SAMPLER = MCMC(
    NUTS(model, step_size=0.03, adapt_step_size=False),
    num_warmup=0,
    num_samples=1000,
    progress_bar=False,
)


def run() -> Any:
    """The posterior means."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((1000, 20))
    outcomes = rng.logistic(size=1000) < features @ rng.standard_normal(20)
    SAMPLER.run(jax.random.key(0), features, outcomes.astype(int))
    return {name: samples.mean(0) for name, samples in SAMPLER.get_samples().items()}


if __name__ == "__main__":
    print(run())
