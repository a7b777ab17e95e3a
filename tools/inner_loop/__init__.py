"""Bounds on the speed of the GPU products, from the machine code of their hot loops."""
