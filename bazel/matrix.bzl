"""The release matrix. Platforms, toolchains and wheels all come from this table."""

load("//cuda_rules:arch/model.bzl", "arch_number", "parse_image")

_BASE = "7.5 8.0 8.9 9.0a 10.0a "

_ARCHS = {
    "12.8": {"aarch64": _BASE + "12.0a", "x86_64": _BASE + "12.0a"},
    "12.9": {"aarch64": _BASE + "10.3a 12.0f 12.1a", "x86_64": _BASE + "10.3a 12.0f"},
    "13.0": {"aarch64": _BASE + "10.3a 11.0a 12.0f 12.1a", "x86_64": _BASE + "10.3a 12.0f"},
    "13.4": {"aarch64": _BASE + "10.3a 10.7a 11.0a 12.0f 12.1a", "x86_64": _BASE + "10.3a 10.7a 12.0f"},
}

# Pinned as well, but not released for. Each has the lists of an earlier toolkit by default.
_UNRELEASED = {"13.1": "13.0", "13.2": "13.0", "13.3": "13.0", "13.5": "13.4"}

def _row(toolkit, cpu, archs):
    cuda = "cu" + toolkit.replace(".", "")
    providers = ["sm" + arch_number(parse_image(entry)[0]) for entry in archs.split(" ")]
    major = toolkit.split(".")[0]

    # The end of the names of the bundles with its runtime and libraries.
    libraries = "126" if toolkit == "12.6" else major
    return struct(name = cpu + "_" + cuda, archs = archs, cpu = cpu, cuda = cuda, libraries = libraries, major = major, providers = providers, toolkit = toolkit)

MATRIX = [_row(toolkit, cpu, archs) for toolkit, row in _ARCHS.items() for cpu, archs in row.items()]

# CUDA 12.6 needs GCC 13, which is pinned only for x86_64.
TOOLCHAINS = MATRIX + [_row("12.6", "x86_64", "7.5 8.0 8.9 9.0a")] + [_row(toolkit, cpu, archs) for toolkit, like in _UNRELEASED.items() for cpu, archs in _ARCHS[like].items()]

CPUS = sorted({row.cpu: None for row in MATRIX})
