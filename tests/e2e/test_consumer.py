"""The rules as another module sees them."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest

from bazel.bootstrap import project, rule_sets
from tests import tools


@pytest.fixture(scope="module")
def consumer(clone):
    copy = clone("consumer")
    copy.workspace = copy.root / "examples/consumer"
    return copy


def test_builds_and_fetches_only_its_toolchain(consumer):
    assert "1 test passes" in consumer.bazel("test", "//...")
    (wheel,) = consumer.workspace.glob("bazel-bin/wheel/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "squares/libsquares.so" in archive.namelist()

    fetched = {
        re.split("[~+]", path.name)[-1]
        for path in consumer.output_base.glob("external/flashinfer_bazel*pins*")
    }
    assert fetched == {
        "audit_libraries",
        "cuda_126",
        "cudart_126_x86_64",
        "cudart_static_12_x86_64",
        "driver_x86_64",
        "environment",
        "gcc13_x86_64",
        "python",
    }


def from_git(folder, commit):
    source = f'remote = "file://{folder}", commit = "{commit}"'
    return f'git_override(module_name = "flashinfer_bazel", {source})'


def from_archive(folder, commit):
    archive = folder.with_name("flashinfer_bazel.tar.gz")
    tools.run("git", "-C", folder, "archive", f"--output={archive}", commit)
    return f'archive_override(module_name = "flashinfer_bazel", urls = ["file://{archive}"])'


@pytest.mark.parametrize("override", [from_git, from_archive])
def test_builds_from_a_commit(clone, override):
    copy = clone(override.__name__)
    git = ["git", "-C", copy.root, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--message=All"]):
        tools.run(*git, *command)
    commit = tools.run(*git, "rev-parse", "HEAD").strip()

    copy.workspace = shutil.move(copy.root / "examples/consumer", copy.root.with_name("consumer"))
    module = copy.workspace / "MODULE.bazel"
    source = override(copy.root, commit)
    module.write_text(re.sub(r"local_path_override\([^)]*\)", lambda _: source, module.read_text()))
    assert "1 test passes" in copy.bazel("test", "//...")
    copy.bazel("shutdown")


def test_compiler_errors_name_the_file_and_line(consumer):
    source = consumer.workspace / "squares.cu"
    source.write_text(source.read_text().replace("atomicAdd", "atomicAd"))
    output = consumer.bazel("build", "//:squares", status=1)
    assert 'squares.cu(5): error: identifier "atomicAd" is undefined' in output
    assert "Traceback" not in output


@pytest.mark.skipif(
    rule_sets.source(project.read(Path.cwd(), [])) == "registry",
    reason="the registry has rules_cuda",
)
def test_the_adapter_says_why_it_is_unavailable(consumer):
    (consumer.workspace / "adapted").mkdir()
    (consumer.workspace / "adapted/BUILD.bazel").write_text(
        'load("@flashinfer_bazel//cuda_rules:rules_cuda.bzl", "cuda_library")'
    )
    assert "Debian does not package it" in consumer.bazel("build", "//adapted:all", status=1)


def test_a_project_brings_its_own_cutlass(consumer):
    header = consumer.workspace / "own/include/cutlass/cutlass.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define OWN_CUTLASS 0\n")
    (consumer.workspace / "uses").mkdir()
    (consumer.workspace / "uses/a.cc").write_text(
        "#include <cutlass/cutlass.h>\nint main() { return OWN_CUTLASS; }\n"
    )
    (consumer.workspace / "uses/BUILD.bazel").write_text(
        'cc_test(name = "a", srcs = ["a.cc"], deps = ["@flashinfer_bazel//bazel:cutlass"])'
    )
    manual = (consumer.root / "docs/toolchains.md").read_text()
    sample = re.search(r"```starlark\n([^`]*override_repo[^`]*)```", manual)[1]
    with (consumer.workspace / "MODULE.bazel").open("a") as module:
        module.write(re.sub(r"pins = .*", "", sample).replace("third_party/cutlass", "own"))
    assert "1 test passes" in consumer.bazel("test", "//uses:a")


def test_a_function_that_pytorch_does_not_export_is_refused(consumer):
    (consumer.workspace / "calls").mkdir()
    (consumer.workspace / "calls/a.cc").write_text(
        "namespace at { struct TensorBase { template <class T> T* data_ptr() const; }; }\n"
        'extern "C" void f(at::TensorBase t) { t.data_ptr<float>(); t.data_ptr<char16_t>(); }\n'
    )
    (consumer.workspace / "calls/BUILD.bazel").write_text(
        'load("@flashinfer_bazel//cuda_rules:defs.bzl", "cuda_extension")\n'
        'cuda_extension(name = "a", srcs = ["a.cc"], bindings = ["torch"])\n'
    )
    version = "--@flashinfer_bazel//cuda_rules:torch_version=2.10"
    output = consumer.bazel("build", version, "//calls:a", status=1)
    assert "data_ptr<char16_t>" in output
    assert "data_ptr<float>" not in output


def test_python_h_needs_no_dependency_but_the_wheel_must_know(consumer):
    (consumer.workspace / "bare").mkdir()
    (consumer.workspace / "bare/a.cu").write_text(
        '#include <Python.h>\nextern "C" PyObject* PyInit_a() { return PyLong_FromLong(1); }\n'
    )
    (consumer.workspace / "bare/BUILD.bazel").write_text(
        'load("@flashinfer_bazel//cuda_rules:defs.bzl",'
        '"cuda_library", "cuda_module", "cuda_wheel")\n'
        'cuda_library(name = "library", srcs = ["a.cu"])\n'
        'cuda_module(name = "a", deps = [":library"])\n'
        'cuda_wheel(name = "wheel", modules = [":a"])\n'
    )
    consumer.bazel("build", "//bare:a")
    assert "calls PyLong_FromLong, but no binding" in consumer.bazel(
        "build", "//bare:wheel", status=1
    )


def test_pytorchs_variable_stands_in_for_the_list(consumer):
    def gpus():
        variable = "--repo_env=TORCH_CUDA_ARCH_LIST=8.6;8.9+PTX"
        consumer.bazel("build", variable, "--output_groups=coverage", "//:libsquares")
        lines = (consumer.workspace / "bazel-bin/libsquares.coverage.txt").read_text().splitlines()
        return [line.split()[0] for line in lines]

    assert gpus() == ["8.0", "9.0"]
    rc = consumer.workspace / ".bazelrc"
    rc.write_text(re.sub(r".*:archs=.*", "", rc.read_text()))
    assert gpus() == ["8.6", "8.9"]
