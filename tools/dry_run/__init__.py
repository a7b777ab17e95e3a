"""Builds and launches programs with Intel's real GPU driver, without a GPU."""
