"""The package's version, read from the file that the build reads."""

import runpy
from pathlib import Path

__version__: str = runpy.run_path(str(Path(__file__).with_name("version.bzl")))["VERSION"]
