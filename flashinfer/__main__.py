"""``python -m flashinfer``."""

import sys

from flashinfer.cli import main

sys.exit(main())
