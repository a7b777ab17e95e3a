"""Drops a batch of driven two-legged hoppers on a floor with MuJoCo MJX."""

from typing import Any

import jax
import mujoco
import numpy as np
from jax import Array
from mujoco import mjx

LEG = """
<body pos="{x} 0 0"><joint name="hip{x}" axis="0 1 0" range="-60 60" damping="0.2"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.03"/>
  <body pos="0 0 -0.2"><joint name="knee{x}" axis="0 1 0" range="-90 10" damping="0.2"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.025" contype="1"/>
  </body>
</body>"""
MOTORS = '<motor joint="hip{x}"/><motor joint="knee{x}"/>'
ROBOT = f"""
<mujoco>
  <option timestep="0.004" iterations="4" ls_iterations="8"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="5 5 0.1" conaffinity="1"/>
    <body pos="0 0 0.45"><freejoint/><geom type="box" size="0.25 0.08 0.04"/>
      {LEG.format(x=-0.2)}{LEG.format(x=0.2)}
    </body>
  </worldbody>
  <actuator>{MOTORS.format(x=-0.2)}{MOTORS.format(x=0.2)}</actuator>
</mujoco>"""
# MJX chooses by itself for a "gpu", which is what newer JAX versions call a oneAPI device.
MODEL = mjx.put_model(mujoco.MjModel.from_xml_string(ROBOT), impl="jax")


@jax.jit
@jax.vmap
def roll_out(controls: Array) -> Array:
    def step(data: Any, control: Array) -> tuple[Any, None]:
        return mjx.step(MODEL, data.replace(ctrl=control)), None

    return jax.lax.scan(step, mjx.make_data(MODEL, impl="jax"), controls)[0].qpos


def run() -> Any:
    """The final positions of 128 robots after 50 steps."""
    return roll_out(np.random.default_rng(0).uniform(-1, 1, (128, 50, 4)).astype(np.float32))


if __name__ == "__main__":
    print(run())
