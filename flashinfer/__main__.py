"""``python -m flashinfer_gemm``."""

import sys

from flashinfer_gemm.cli import main

sys.exit(main())
