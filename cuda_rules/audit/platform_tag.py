"""What a wheel's platform tag promises."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

_TAG = re.compile(r"(?:(manylinux(?:1|20\d\d|_2_\d+))|(?:musl)?linux(?:_\d_\d+)?)_([a-z]\w+)")
_LEGACY = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}

# For manylinux_2_N: the newest GLIBCXX, CXXABI and GCC versions, on either CPU, that every
# distribution with that glibc has. A tag between two rows has the limits of the later one.
_CXX_LIMITS = {
    5: ("3.4.8", "1.3.1", "4.2.0"),
    12: ("3.4.13", "1.3.3", "4.3.0"),
    17: ("3.4.19", "1.3.7", "4.8.0"),
    24: ("3.4.22", "1.3.10", "4.8.0"),
    28: ("3.4.24", "1.3.11", "7.0.0"),
    31: ("3.4.28", "1.3.12", "7.0.0"),
    34: ("3.4.29", "1.3.13", "11.0"),
    38: ("3.4.30", "1.3.13", "12.0.0"),
    41: ("3.4.33", "1.3.15", "14.0.0"),
}


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


class Tag(NamedTuple):
    name: str
    cpu: str
    glibc: int | None
    """The N of manylinux_2_N; None if the tag promises no glibc."""

    def allows(self, version: str) -> bool:
        """Tells whether all systems of this tag have a symbol version such as `GLIBC_2.26`."""
        if self.glibc is None:
            return True
        # aarch64's manylinux2014 has glibc 2.17 with a few symbols of 2.18.
        limits = {"GLIBC": f"2.{18 if self[1:] == ('aarch64', 17) else self.glibc}"}
        row = next((row for glibc, row in _CXX_LIMITS.items() if glibc >= self.glibc), ())
        limits.update(zip(("GLIBCXX", "CXXABI", "GCC"), row, strict=False))
        family, _, number = version.replace("ABI_DT_RELR", "2.36").partition("_")
        if family not in limits or not number[:1].isdigit():
            return True
        return _numbers(number) <= _numbers(limits[family])

    def exceeded_by(self, versions: Iterable[str]) -> list[str]:
        """Returns, of the versions that it does not allow, the newest of each library."""
        newer = sorted((each for each in versions if not self.allows(each)), key=_numbers)
        return sorted({each.partition("_")[0]: each for each in newer}.values())


def find(text: str) -> Tag | None:
    """Returns the Linux tag in a file name or WHEEL file; of several, the strictest."""
    tags = [
        Tag(kind or "linux", cpu, _LEGACY.get(kind) or _numbers(kind)[1] if kind else None)
        for kind, cpu in _TAG.findall(text)
    ]
    return min(tags, key=lambda tag: (tag.glibc is None, tag.glibc), default=None)
