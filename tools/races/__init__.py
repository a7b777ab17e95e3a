"""Looks for data races in the GPU kernels, with Oclgrind."""
