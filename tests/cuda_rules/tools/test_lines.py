"""Preprocessed text without its line numbers."""

import random
import re

import pytest

from cuda_rules.tools import lines


def preprocessed(code, rng):
    """Lays out (file, flags, text) lines as GCC does, with random gaps. Gives their numbers."""
    text, numbers, current, number = "", [], None, 1
    for file, flags, line in code:
        gap = rng.choice([0, 0, 1, 3, 40])
        number += gap
        if (file, flags) != current or gap > 8:
            text += f'# {number} "{file}"{flags}\n'
        else:
            text += rng.choice(["\n", "  \n"]) * gap
        text += line + "\n"
        numbers.append(number)
        current, number = (file, flags), number + 1
    return text.encode(), numbers


def places(text):
    """Returns the file and number that a compiler gives each line."""
    found = {}
    for line in text.decode().splitlines():
        if marker := re.fullmatch(r'# (\d+) "(.*)"([ \d]*)', line):
            number, file, flags = int(marker[1]), marker[2], marker[3]
        else:
            found[line] = file, flags, number
            number += 1
    return found


@pytest.mark.parametrize("seed", range(30))
def test_gaps_do_not_matter_and_messages_get_their_lines_back(seed):
    rng = random.Random(seed)
    files = [("a.cu", ""), ("a.cu", " 3 4"), ("my dir/b.h", ""), ("bazel-out/k8-opt/bin/c.h", "")]
    code = [(*rng.choice(files), f"  int v{i}_{j};") for i in range(20) for j in range(3)]
    original, numbers = preprocessed(code, rng)
    text, table = lines.remove(original)
    assert text == lines.remove(preprocessed(code, rng)[0].replace(b"k8-opt", b"arm-dbg"))[0]

    seen = places(text)
    for (file, flags, line), number in zip(code, numbers, strict=True):
        name, kind, place = seen[line]
        assert kind == flags
        for form in ("{}({}): error", "{}:{}:7: warning", "{} (declared at line {})"):
            restored = lines.restore(form.format(name, place), table, "bazel-out/k8-opt")
            assert restored == form.format(file, number)


@pytest.mark.parametrize(
    ("text", "option", "expected"),
    [
        (b'auto s = R"x(a)")x";\n\n', "-O3", False),
        (b'auto s = R"x(a)"\n\n)x";\n', "-O3", True),
        (b"int f(int line = __builtin_LINE());\n", "-O3", True),
        (b"auto p = __builtin_source_location();\n", "-O3", True),
        (b"int i;\n", "-g", True),
        (b"int i;\n", "-gdwarf-4", True),
        (b"int i;\n", "-g0", False),
        (b"int i;\n", "-generate-line-info", True),
        (b"int i;\n", "-fsanitize=undefined", True),
        (b"int i;\n", "--gnu_version=140300", False),
    ],
)
def test_lines_stay_where_they_can_reach_the_output(text, option, expected):
    assert lines.matter(text, [option]) == expected
