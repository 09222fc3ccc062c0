"""Bazel rules for CUDA kernels, and the Python behind their actions."""
