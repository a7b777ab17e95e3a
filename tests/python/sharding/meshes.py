"""Four devices of either backend."""

import jax
import numpy as np


def mesh_of(shape=(4,), names=("i",), platform="oneapi", order=(0, 1, 2, 3), **options):
    devices = np.array(jax.devices(platform))[list(order)]
    return jax.sharding.Mesh(devices.reshape(shape), names, **options)


def on_each(fn, mesh=None):
    """`fn` of each device's row of the arguments, with the results as rows."""

    def of_rows(*rows):
        return jax.tree.map(lambda y: y[None], fn(*(row[0] for row in rows)))

    mesh = mesh or mesh_of()
    spec = jax.P(mesh.axis_names)
    return jax.jit(
        jax.shard_map(of_rows, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    )
