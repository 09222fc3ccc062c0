"""Wheels that other tools have built, judged without --strict."""

import json
from importlib import resources

import pytest

from cuda_rules.audit import platform_tag
from cuda_rules.audit.__main__ import main
from cuda_rules.audit.demangle import demangle

KERNEL = "__global__ void {}(int* p) {{ *p = 1; }}\n"
TORCH_USER = """
namespace at { struct Tensor { long size() const; virtual ~Tensor(); }; }
namespace c10::detail { void check(); }
extern "C" void aoti_torch_get_dim();
extern void* ParameterClass;
void* parameter() { return ParameterClass; }
long f(at::Tensor& t) { c10::detail::check(); aoti_torch_get_dim(); return t.size(); }
"""
TYPO = "namespace mine { void typo(at::Tensor&); } void g(at::Tensor& t) { mine::typo(t); }"


@pytest.fixture
def stub(link):
    return lambda soname, source="": link(source, f"-Wl,-soname={soname}", name=soname)


def gpus(result, name):
    return result.report["libraries"][f"theirs/{name}"]["gpus"]


def test_fatbins_without_kernels_do_not_decide(audit, compile_cuda, pack):
    table = compile_cuda("__device__ int table[4];", "compute_75", name="table.so")
    wheel = pack(compile_cuda(KERNEL.format("a"), "sm_80", beside=[table]))
    served = gpus(audit(wheel, strict=False), "fixture.so")
    assert (served["7.5"], served["8.0"], served["9.0"]) == ("none", "native", "none")


def test_release_gate(audit, compile_cuda, pack):
    hopper = compile_cuda(KERNEL.format("a"), "sm_90a", name="hopper.so")
    both = compile_cuda(KERNEL.format("b"), "sm_80", "sm_90", "sm_120f", beside=[hopper])
    ampere = compile_cuda(KERNEL.format("c"), "sm_80", name="ampere.so")

    def gate(files, *options):
        return audit(pack(*files), "--require", *options, strict=False)

    passed = gate([hopper, both], "8.0", "9.0", "12.1")
    assert passed.status == 0
    assert [gpus(passed, both.name)[gpu] for gpu in ("8.6", "9.0")] == ["family*", "native"]
    assert gate([both], "8.0;sm_90a, 12.1+PTX").status == 0
    assert "GPU 8.0 is required, and no kernel runs there" in gate([hopper], "8.0").messages
    refused = gate([both, ampere], "8.0", "12.1")
    assert refused.status == 1
    assert "ampere.so: GPU 12.1 is required, and has no image in 1 of its 1" in refused.messages
    assert gate([both, ampere], "12.1", "--except", "ampere").status == 0
    assert gate([both], "twelve").status == 2
    assert main(["--require", "8.0", str(both), str(ampere)]) == 0
    assert main(["--require", "9.0", str(ampere), str(both)]) == 1


def test_symbols_of_python(audit, link, pack):
    calls = (
        'extern "C" void PyErr_Clear(), _Py_Dealloc(); void f() { PyErr_Clear(); _Py_Dealloc(); }'
    )
    assert audit(pack(link(calls)), strict=False).status == 0
    result = audit(pack(link(calls + "void typo(int); void g() { typo(1); }")), strict=False)
    assert result.messages.endswith("no library that it needs defines typo(int)\n")


def test_symbols_of_pytorch(audit, link, stub, pack):
    torch = stub("libtorch_cpu.so")
    assert audit(pack(link(TORCH_USER, torch)), strict=False).status == 0
    assert audit(pack(link(TORCH_USER)), strict=False).checks == ["undefined-symbol"]
    result = audit(link(TORCH_USER + TYPO, torch), "--allow-library=libtorch_cpu.so")
    assert result.messages.endswith(" defines mine::typo(at::Tensor&)\n")


@pytest.mark.parametrize(
    ("call", "checks"),
    [
        ("t.data_ptr<float>()", []),
        ("t.data_ptr<char>()", ["undefined-symbol"]),
        ("c10::cuda::device_count()", []),
        ("at::native::sort_on_gpu()", []),
    ],
)
def test_pytorchs_core_libraries_decide_what_they_alone_define(audit, link, stub, call, checks):
    header = """
        namespace at { struct TensorBase { template <class T> T* data_ptr() const; }; }
        namespace at::native { void sort_on_gpu(); }
        namespace c10::cuda { void device_count(); }
    """
    defined = "template <> float* at::TensorBase::data_ptr() const { return nullptr; }"
    core = [stub("libtorch_cpu.so", header + defined), stub("libc10.so", "void warn() {}")]
    user = link(header + f"void f(at::TensorBase t) {{ {call}; }}", stub("libtorch_cuda.so"))
    assert audit(user, strict=False).checks == []
    assert audit(user, *(f"--library={each}" for each in core), strict=False).checks == checks


def test_symbols_of_other_libraries(audit, link, stub, pack):
    user = link("void f(); void g() { f(); }", stub("libhelper.so"))
    unknown = audit(pack(user), strict=False)
    assert (unknown.status, [each["names"] for each in unknown.report["unchecked"]]) == (
        0,
        [["_Z1fv"]],
    )
    for source, checks in [("void h() {}", ["undefined-symbol"]), ("void f() {}", [])]:
        helper = stub("libhelper.so", source)
        assert audit(pack(user, helper)).checks == checks
        assert audit(pack(user), "--library", helper, strict=False).checks == checks


def test_files_that_share_a_finding_share_a_line(audit, link, pack):
    files = [link("void f(); void g() { f(); }", name=name) for name in ("a.so", "b.so")]
    assert audit(pack(*files), strict=False).messages.splitlines() == [
        "[undefined-symbol]",
        "  a.so, b.so: no library that it needs defines f()",
    ]


@pytest.mark.parametrize(
    ("tag", "checks"),
    [
        ("manylinux2014_x86_64", ["symbol-version"]),
        ("manylinux_2_28_x86_64.manylinux_2_24_x86_64", ["symbol-version"]),
        ("manylinux_2_26_x86_64", []),
        ("linux_x86_64", []),
        ("manylinux_2_28_aarch64", ["cpu"]),
        ("any", ["cpu"]),
    ],
)
def test_a_wheel_is_judged_by_its_tag(audit, link, pack, tmp_path, tag, checks):
    (tmp_path / "versions").write_text("GLIBC_2.26 { global: *; };")
    libc = link("void f() {}", "-Wl,-soname=libc.so.6,--version-script=versions", name="c.so")
    wheel = pack(link("void f(); void g() { f(); }", libc), tag=tag)
    assert audit(wheel, strict=False).checks == checks
    assert audit(wheel.rename(tmp_path / "download (1).whl"), strict=False).checks == checks


def test_a_very_long_symbol_is_still_named():
    symbol = "_ZN7cutlass13device_kernelI" + "N1a1bE" * 400 + "EEvv"
    assert demangle(symbol).startswith("cutlass::device_kernel")


def test_a_wheel_for_another_system(audit, pack):
    result = audit(pack(tag="win_amd64"))
    assert (result.status, "is not for Linux" in result.messages) == (2, True)


def test_limits_are_those_of_auditwheel():
    text = (resources.files("auditwheel") / "policy/manylinux-policy.json").read_text()
    policies = {each["name"]: each["symbol_versions"] for each in json.loads(text)}

    def versions(name, cpu):
        families = policies[name].get(cpu, {}).items()
        return {f"{family}_{each}" for family, numbers in families for each in numbers}

    for name in policies:
        for cpu in ("x86_64", "aarch64"):
            assert not platform_tag.find(f"{name}_{cpu}").exceeded_by(versions(name, cpu)), name
    for name in ("manylinux_2_17", "manylinux_2_24", "manylinux_2_28"):
        newer = versions("manylinux_2_39", "x86_64") - versions(name, "x86_64")
        judged = [each for each in newer if each.startswith(("GLIBC", "CXXABI_1", "GCC"))]
        assert not any(map(platform_tag.find(f"{name}_x86_64").allows, judged)), name
