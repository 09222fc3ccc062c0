import random
import re

import pytest

from cuda_rules import arch
from cuda_rules.audit import library
from cuda_rules.audit.__main__ import main
from tests import tools

KERNEL = "__global__ void store(int* p) { *p = 1; }\nvoid exported() {}\n"
PDL_LAUNCH = "void launch(cudaLaunchConfig_t* c) { cudaLaunchKernelExC(c, nullptr, nullptr); }\n"
WAITING = """
__global__ void waiting(int* p) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  *p = 1;
}
"""
BLACKWELL_ONLY = """
__global__ void blackwell_only(int* p) {
#if __CUDA_ARCH__ >= 1000
  *p = 1;
#endif
}
"""


def test_sound_library_and_its_table(audit, compile_cuda, capsys):
    path = compile_cuda(KERNEL, "sm_80", "sm_100f", "compute_103")
    result = audit(path, "--cpu=x86_64", "--gpu=8.6", "--images=sm_80,sm_100f,compute_103")
    assert (result.status, result.checks) == (0, [])
    gpus = result.report["libraries"]["fixture.so"]["gpus"]
    assert [gpus[gpu] for gpu in ("8.0", "8.7", "9.0", "10.3", "12.1")] == [
        "native",
        "none",
        "none",
        "family",
        "PTX",
    ]

    assert main([str(path)]) == 0
    table = capsys.readouterr().out
    assert re.search(
        r"^module +size +8\.0 +8\.6 .*\nfixture .* native +family ", table, re.MULTILINE
    )
    assert "not served: 7.0 7.2 7.5 8.7 9.0" in table


@pytest.mark.parametrize("mode", ["speed", "size"], ids=["lz4", "zstd"])
def test_compressed_images(audit, compile_cuda, mode):
    options = [f"--compress-mode={mode}", "-Xfatbin=-compress-all"]
    result = audit(compile_cuda(BLACKWELL_ONLY, "sm_80", "compute_80", options=options))
    assert "in sm_80 compute_80 the body was compiled away from blackwell_only(" in result.messages


def test_false_claims(audit, compile_cuda):
    path = compile_cuda(KERNEL, "sm_120a")
    assert audit(path, "--images=sm_120f").checks == ["images"]
    assert audit(path, "--images=sm_120f", "--more-images").checks == ["images"]
    assert audit(path, "--gpu=12.1").checks == ["gpu"]
    assert audit(path, "--cpu=aarch64").checks == ["cpu"]


def test_more_images_than_claimed(audit, compile_cuda):
    path = compile_cuda(KERNEL, "sm_80", "sm_90")
    assert audit(path, "--images=sm_80").checks == ["images"]
    assert audit(path, "--images=sm_80", "--more-images").checks == []


@pytest.mark.parametrize("code", ["compute_90a", "compute_120f"])
def test_conditional_ptx(audit, compile_cuda, tmp_path, code):
    result = audit(compile_cuda(KERNEL, code), "--copy-to", tmp_path / "out.so")
    assert (result.status, result.checks) == (1, ["conditional-ptx"])
    assert code in result.messages
    assert not (tmp_path / "out.so").exists()


def test_missing_pdl_wait(audit, compile_cuda):
    path = compile_cuda(KERNEL + WAITING + PDL_LAUNCH, "sm_80", "sm_90a", "compute_90")
    result = audit(path)
    assert result.checks == ["pdl-wait"]
    assert "in compute_90 sm_90a there is no wait in store(int*)\n" in result.messages
    assert "pdl = False" in audit(path, "--quiet").messages
    assert audit(path, strict=False).status == 0
    assert audit(path, "--no-pdl").status == 0


@pytest.mark.parametrize(("own", "checks"), [("", []), (WAITING, ["pdl-wait"])])
def test_launches_of_cub_are_no_sign_of_pdl(audit, compile_cuda, own, checks):
    cub = "namespace cub { __global__ void reduce(int* p) { *p = 2; } }\n"
    result = audit(compile_cuda(KERNEL + cub + own + PDL_LAUNCH, "sm_90"))
    assert result.checks == checks
    assert "reduce" not in result.messages


def test_kernel_compiled_away(audit, compile_cuda):
    result = audit(compile_cuda(KERNEL + BLACKWELL_ONLY, "sm_90a", "sm_100a", "compute_80"))
    assert result.checks == ["empty-kernel"]
    assert (
        "in compute_80 sm_90a the body was compiled away from blackwell_only(int*)\n"
        in result.messages
    )
    assert result.report["findings"][0]["names"] == ["_Z14blackwell_onlyPi"]


def test_reported_findings_do_not_refuse(audit, compile_cuda, tmp_path):
    report, copy = tmp_path / "report.txt", tmp_path / "out.so"
    options = ["--report-only=empty-kernel", "--report", report, "--copy-to", copy]
    path = compile_cuda(KERNEL + BLACKWELL_ONLY, "sm_90a")
    assert audit(path, *options, "--cpu=aarch64").status == 1
    assert not copy.exists()
    assert audit(path, *options).status == 0
    assert copy.exists()
    assert "[empty-kernel] in sm_90a" in report.read_text()
    with pytest.raises(SystemExit):
        audit(path, "--report-only=conditional-ptx")


def test_kernel_that_the_host_code_does_not_know(audit, compile_cuda):
    only_older = "\n#if __CUDA_ARCH__ == 800\n__global__ void older(int* x) { *x = 2; }\n#endif\n"
    result = audit(compile_cuda(KERNEL + only_older, "sm_80", "sm_90a"))
    assert result.checks == ["unregistered-kernel"]
    assert "than sm_80, and does not know older(int*)" in result.messages


def test_opcodes_mean_what_nvdisasm_says(compile_cuda):
    targets = ["75", "80", "89", "90a", "100a", "103a", "107a", "110a", "120f", "121a"]
    path = compile_cuda(
        KERNEL + WAITING + "__global__ void nothing() {}", *(f"sm_{t}" for t in targets)
    )
    kernels = library.read(path, path.name).kernels
    listings = tools.cuobjdump("--dump-sass", path).split("Fatbin elf code")[1:]
    assert len(kernels) == 3 * len(targets) == 3 * len(listings)
    for target, listing in zip(targets, listings, strict=True):
        bodies = dict(part.split(maxsplit=1) for part in listing.split("Function : ")[1:])
        for kernel in (each for each in kernels if each.image.arch == arch.Arch.parse(target)):
            assert kernel.waits == ("ACQBULK" in bodies[kernel.name]), kernel
            assert kernel.empty == ("STG" not in bodies[kernel.name]), kernel


@pytest.mark.parametrize(
    ("soname", "version", "checks"),
    [
        ("libc.so.6", "GLIBC_2.28", []),
        ("libc.so.6", "GLIBC_2.34", ["symbol-version"]),
        ("libstdc++.so.6", "GLIBCXX_3.4.30", ["symbol-version"]),
        ("libtorch.so", "TORCH", ["library"]),
    ],
)
def test_needed_library(audit, link, tmp_path, soname, version, checks):
    (tmp_path / "versions").write_text(version + " { global: *; };")
    needed = link(
        "void f() {}", f"-Wl,-soname={soname},--version-script=versions", name="needed.so"
    )
    assert audit(link("void f(); void g() { f(); }", needed)).checks == checks


@pytest.mark.parametrize(
    ("source", "options", "check"),
    [
        ("void f(); void g() { f(); }", [], "undefined-symbol"),
        ("void f() {}", ["-Wl,-rpath,/opt/build/lib"], "build-path"),
        ('const char* f() { return "/home/builder/kernel.cu"; }', [], "build-path"),
        ("void f() {}", ["-fvisibility=hidden"], "exports"),
    ],
)
def test_host_code(audit, link, source, options, check):
    assert audit(link(source, *options)).checks == [check]


def test_corrupt_input_gets_an_error(audit, compile_cuda, tmp_path):
    whole = compile_cuda(KERNEL, "sm_80", "compute_80").read_bytes()
    damaged = tmp_path / "damaged.so"
    for content in (
        b"",
        b"text",
        whole[: len(whole) // 2],
        whole.replace(b"\x50\xed\x55\xba", b"\1\1\1\1"),
    ):
        damaged.write_bytes(content)
        result = audit(damaged)
        assert result.status == 2
        assert "damaged.so is not a sound shared library" in result.messages
    assert audit(tmp_path / "absent.so").status == 2

    generator = random.Random(0)
    statuses = set()
    for _ in range(40):
        content = bytearray(whole)
        for _ in range(30):
            content[generator.randrange(len(content))] = generator.randrange(256)
        damaged.write_bytes(content)
        statuses.add(audit(damaged).status)
    assert 2 in statuses
