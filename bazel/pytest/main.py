"""Runs pytest as a Bazel test."""

import os
import sys

import pytest

if __name__ == "__main__":
    scratch = os.environ["TEST_TMPDIR"]
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = f"{scratch}/hypothesis"
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # For the Pythons that tests start.
    options = [
        "-pno:cacheprovider",
        "--tb=short",
        f"--basetemp={scratch}/pytest",
        f"--junitxml={os.environ['XML_OUTPUT_FILE']}",
        f"-k={os.environ.get('TESTBRIDGE_TEST_ONLY', '')}",
    ]
    sys.exit(pytest.main([*options, *sys.argv[1:]]))
