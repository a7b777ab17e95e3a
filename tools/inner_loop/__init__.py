"""Bounds on the speed of the GPU matmuls, from the machine code of their hot loops."""
