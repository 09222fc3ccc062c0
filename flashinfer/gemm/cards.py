"""What the planners would learn of some common GPUs, for `explain` to use where they are absent."""

import re
from typing import NamedTuple

from flashinfer_gemm import arch


class Card(NamedTuple):
    """A name, a compute capability, and then the facts of ``Device`` in ``csrc/gemm/device.h``."""

    name: str
    capability: str
    sm_count: int
    shared_kibibytes_per_block: int
    sm_megahertz: int
    memory_megahertz: int
    memory_bus_bits: int

    @property
    def gpu(self) -> arch.Gpu:
        return arch.Arch.parse(self.capability).gpu


# The first card of each compute capability stands for it.
CARDS = (
    Card("A100", "8.0", 108, 163, 1410, 1593, 5120),
    Card("A10", "8.6", 72, 99, 1695, 6251, 384),
    Card("RTX 3090", "8.6", 82, 99, 1695, 9751, 384),
    Card("Orin", "8.7", 16, 163, 1300, 3200, 256),
    Card("L40S", "8.9", 142, 99, 2520, 9001, 384),
    Card("L4", "8.9", 58, 99, 2040, 6251, 192),
    Card("RTX 4090", "8.9", 128, 99, 2520, 10501, 384),
    Card("H100", "9.0", 132, 227, 1980, 2619, 5120),
    Card("H200", "9.0", 132, 227, 1980, 3201, 6016),
    Card("B200", "10.0", 148, 227, 1965, 3996, 7680),
    Card("B300", "10.3", 148, 227, 2032, 3996, 7680),
    Card("Thor", "11.0", 20, 227, 1575, 4266, 256),
    Card("RTX 5090", "12.0", 170, 99, 2407, 14001, 512),
    Card("RTX PRO 6000", "12.0", 188, 99, 2617, 14001, 512),
    Card("GB10", "12.1", 48, 99, 2418, 4266, 256),
)


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|rtx|[\s_-]", "", name.lower()).replace("dgxspark", "gb10")


def find(text: str) -> Card:
    """Returns the card with a name such as ``rtx4090``, or a capability such as ``8.9``."""
    for card in CARDS:
        if _plain(card.name) == _plain(text):
            return card
    try:
        gpu = arch.Arch.parse(text).gpu
        return next(card for card in CARDS if card.gpu == gpu)
    except (StopIteration, ValueError):
        known = ", ".join(f"{card.name} ({card.capability})" for card in CARDS)
        raise ValueError(f"--gpu must name one of {known}; not {text!r}") from None
