"""Enumerations that FlashInfer shares with TensorRT-LLM."""

from enum import IntEnum


class SfLayout(IntEnum):
    """How block scales are laid out in memory."""

    layout_128x4 = 0
    layout_8x4 = 1
    layout_linear = 2
