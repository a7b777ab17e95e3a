"""Runs test files from a checkout of JAX, with XLA:CPU as the bar."""
