"""The versions of Python and PyTorch whose headers are pinned."""

PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]

TORCHES = ["2.9", "2.10", "2.13"]
