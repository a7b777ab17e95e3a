"""Compiles `pallas_call` and `pl.kernel`: the grid becomes loops, and the body ordinary ops."""
