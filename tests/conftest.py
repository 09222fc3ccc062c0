"""Settings that every test shares."""

import sys
from pathlib import Path

from hypothesis import settings

# `tests.reference` has to resolve also when only this folder is copied beside installed wheels.
# Coming last, the entry never hides an installed flashinfer_gemm behind a checkout.
sys.path.append(str(Path(__file__).absolute().parent.parent))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
