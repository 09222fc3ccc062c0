"""The rules as another module sees them."""

import re
import zipfile

import pytest

from bazel.bootstrap import launcher


@pytest.fixture(scope="module")
def consumer(clone):
    copy = clone("consumer")
    copy.workspace = copy.root / "examples/consumer"
    return copy


def test_builds_and_fetches_only_its_toolchain(consumer):
    assert "1 test passes" in consumer.bazel("test", "//...")
    (wheel,) = consumer.workspace.glob("bazel-bin/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "libsquares.so" in archive.namelist()

    fetched = {
        re.split("[~+]", path.name)[-1]
        for path in consumer.output_base.glob("external/flashinfer_bazel*pins*")
    }
    assert fetched == {"audit_libraries", "cuda_129", "cudart_12_x86_64", "gcc_x86_64", "python"}


def test_compiler_errors_name_the_file_and_line(consumer):
    source = consumer.workspace / "squares.cu"
    source.write_text(source.read_text().replace("atomicAdd", "atomicAd"))
    output = consumer.bazel("build", "//:squares", status=1)
    assert 'squares.cu(5): error: identifier "atomicAd" is undefined' in output
    assert "Traceback" not in output


@pytest.mark.skipif(not launcher.rules_come_from_debian(), reason="the registry has rules_cuda")
def test_the_adapter_says_why_it_is_unavailable(consumer):
    (consumer.workspace / "adapted").mkdir()
    (consumer.workspace / "adapted/BUILD.bazel").write_text(
        'load("@flashinfer_bazel//cuda_rules:rules_cuda.bzl", "cuda_library")'
    )
    assert "Debian, which does not package it" in consumer.bazel("build", "//adapted:all", status=1)
