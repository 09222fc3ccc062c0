"""Times each GEMM operator beside its fastest peer. Run ``python -m benchmarks.gemm --help``."""
