"""One C++ runtime serves a process: this host's, manylinux_2_28's oldest, or an emulated one."""

import pytest

from tests import tools

SYSTEMS = {
    "host": ["X86_64"],
    "oldest": ["X86_64", "OLDEST"],
    "aarch64": ["AARCH64", "AARCH64_SYSTEM"],
}


@pytest.fixture(params=SYSTEMS)
def system(request):
    return request.param


@pytest.fixture
def run(system, tmp_path):
    """Runs a built program; names of built files stand for their paths."""
    files = {path.name: path for variable in SYSTEMS[system] for path in tools.paths(variable)}
    folders = ":".join(sorted({str(path.parent) for path in files.values()}))
    emulator = []
    if system == "aarch64":
        emulator = [tools.path("QEMU"), files["ld-linux-aarch64.so.1"], "--library-path", folders]

    def lines(*words):
        command = [*emulator, *(files.get(word, word) for word in words)]
        environment = {} if emulator else {"LD_LIBRARY_PATH": folders}
        return tools.run(*command, env=environment, cwd=tmp_path).splitlines()

    return lines


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("cross_into", ["module caught the caller's"]),
        ("cross_through", ["unwinding 1", "caller caught the caller's"]),
        ("cross_out", ["caller caught the module's"]),
        ("cross_stored", ["caller caught the caller's"]),
        (
            "cross_newer",
            [
                "caller caught filesystem error: cannot get file size: "
                "No such file or directory [absent]"
            ],
        ),
    ],
)
def test_an_exception_crosses_a_module(run, function, expected):
    assert run("caller", "module.so", function) == [*expected, "in flight 0"]


def test_new_library_features_share_the_systems_state(run, system):
    assert run("modern") == [
        "before main",
        "char is 200" if system == "aarch64" else "char is -56",
        "1,5 2,5 3.5",
        "0.25 a-c",
        "5",
        "1",
        "too long",
        "from a thread",
        "woken",
    ]
