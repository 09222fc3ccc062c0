"""Takes the line numbers out of preprocessed text, and puts them back into messages.

Without them, a new comment or blank line leaves the text as it was, and nothing is compiled again.
Each line is numbered by its place in the text instead, counting from FIRST.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable
from itertools import accumulate, compress, count
from operator import sub

# Above any real line number, so that ours can be told from those in a message.
FIRST = 10_000_000

_MARKER = re.compile(rb'\n# (\d+) ("(?:[^"\\\n]|\\.)*")( [12])?([ \d]*)(?=\n)')
_NUMBER = re.compile(r"(?:(?<=[(:])|(?<=line ))1\d{7}\b")
_RAW_STRING = re.compile(rb'R"([^\s()\\]{0,16})\(')
_ASKS_FOR_POSITION = re.compile(rb"__builtin_(?:LINE|COLUMN|FILE|source_location)")

# Options of nvcc's steps that put positions into the output.
_RECORDS_POSITIONS = re.compile(
    r"-g(?!0$).*|--debug_mode|--?generate.line.info|--coverage|-f(sanitize|profile|auto-profile"
    r"|test-coverage|coverage|opt-info|save-optimization-record|lto).*"
)

# A generated file's folder is named after the configuration, which does not change its meaning.
_CONFIGURATION = re.compile(r"^(\"?bazel-out/)[^/]+/")
_ANY_CONFIGURATION = "bazel-out/CONFIGURATION/"


def matter(text: bytes, options: Iterable[str]) -> bool:
    """Tells whether line numbers or blank lines can reach what the compiler makes of a text."""
    return (
        any(map(_RECORDS_POSITIONS.fullmatch, options))
        or bool(_ASKS_FOR_POSITION.search(text))
        or any(
            text.find(b')%s"' % start[1], start.end(), text.find(b"\n", start.end())) < 0
            for start in _RAW_STRING.finditer(text)
        )
    )


def neutral(path: str) -> str:
    return _CONFIGURATION.sub(r"\1CONFIGURATION/", path)


def remove(text: bytes) -> tuple[bytes, bytes]:
    """Returns the text without blank lines and real numbers, and a table for `restore`."""
    parts = _MARKER.split(b"\n" + text)
    kept: list[bytes] = []
    numbers: list[int] = []
    current = None
    for number, name, enters_or_leaves, kind, chunk in zip(
        *(parts[start::5] for start in range(1, 6)), strict=True
    ):
        if enters_or_leaves or (name, kind) != current:  # Any other marker only skips lines.
            current = name, kind
            if name.startswith(b'"bazel-out/'):
                name = neutral(name.decode()).encode()
            place = FIRST + len(kept) + 1
            kept.append(b"# %d %s%s%s" % (place, name, enters_or_leaves or b"", kind))
            numbers.append(int(number))
        lines = chunk.split(b"\n")
        filled = list(map(bytes.strip, lines))
        kept += compress(lines, filled)
        numbers += compress(count(int(number) - 1), filled)
    # Differences compress well.
    return b"\n".join([*kept, b""]), array("i", map(sub, numbers, [0, *numbers])).tobytes()


def restore(messages: str, table: bytes, generated_folder: str) -> str:
    """Gives a compiler's messages the real line numbers and paths."""
    numbers = list(accumulate(array("i", table)))

    def real(match: re.Match[str]) -> str:
        place = int(match[0]) - FIRST
        return str(numbers[place]) if place < len(numbers) else match[0]

    return _NUMBER.sub(real, messages).replace(_ANY_CONFIGURATION, generated_folder + "/")


def quote_lines(messages: str, text: bytes) -> str:
    """Quotes the lines that the host compiler complains of, which it cannot find in any file."""
    lines = text.split(b"\n")

    def quoted(match: re.Match[str]) -> str:
        line = b"".join(lines[int(match[1]) - FIRST :][:1])
        return f"{match[0]}\n    {line.strip().decode(errors='replace')}"

    bare = re.sub(r"(?m)^ *\d* \|.*\n", "", messages)
    return re.sub(r"(?m)^.*:(1\d{7}):\d+: (?:error|warning): .*", quoted, bare)
