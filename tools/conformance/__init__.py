"""Runs the primitive test harnesses that ship in the jax package, against XLA:CPU."""
