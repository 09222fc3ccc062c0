import pytest

from stock.includes import Includes

FILES = {
    "p/csrc/common.h": "",
    "p/csrc/kda/body.cu": '#include "../common.h"',
    "p/csrc/kda/common.h": "",
    "p/include/lib/a.cuh": '#if 0\n  #  include "b.cuh"\n#endif',
    "p/include/lib/b.cuh": "#include <lib/a.cuh>\n#include <vector>",
    "p/include/other/b.cuh": "",
}


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("#include<lib/a.cuh>", [], ["include/lib/a.cuh", "include/lib/b.cuh"]),
        ('#include "common.h"', [], ["csrc/common.h", "csrc/kda/common.h"]),
        (
            '#define BODY \\\n "kda/body.cu"\n#include BODY',
            [],
            ["csrc/common.h", "csrc/kda/body.cu"],
        ),
        ("#include BODY\r\n", ['-DBODY="other/b.cuh"'], ["include/other/b.cuh"]),
        ("", ["-include", "{repository}/p/csrc/common.h"], ["csrc/common.h", "csrc/kda/common.h"]),
        ("// Do not #include this twice.", [], []),
        ("#include QUOTE(name.h)", [], [path.removeprefix("p/") for path in FILES]),
    ],
)
def test_what_a_source_may_include(tmp_path, text, flags, expected):
    files = {path: tmp_path / str(index) for index, path in enumerate(FILES)}
    for path, file in files.items():
        file.write_text(FILES[path])
    (tmp_path / "source").write_text(text)
    found = Includes(files).of({"generated/source.cu": tmp_path / "source"}, flags)
    assert sorted(path.removeprefix("p/") for path in found) == expected
