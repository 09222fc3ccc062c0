import json
import zipfile

import pytest

from tests import tools

WHEEL = tools.path("WHEEL")
MANIFEST = "flashinfer_gemm_jit_cache/providers/all/manifest.json"
MODULE = "flashinfer_gemm_jit_cache/providers/all/jit_cache/probe/probe.so"


@pytest.fixture
def altered(tmp_path):
    """Rewrites the probe wheel after a function has changed its files or its manifest."""

    def run(change, name=WHEEL.name):
        with zipfile.ZipFile(WHEEL) as wheel:
            files = {member: wheel.read(member) for member in wheel.namelist()}
        manifest = json.loads(files[MANIFEST])
        change(files, manifest)
        with zipfile.ZipFile(tmp_path / name, "w") as wheel:
            for member, content in {**files, MANIFEST: json.dumps(manifest)}.items():
                wheel.writestr(member, content)
        return tmp_path / name

    return run


def test_sound_wheel(audit):
    result = audit(WHEEL, "--require-module=probe")
    assert (result.status, list(result.report["libraries"])) == (0, [MODULE])


def add_image(files, manifest):
    next(iter(manifest["libraries"]["probe"]["kernels"].values())).append("sm_121a")


@pytest.mark.parametrize(
    ("change", "checks", "message"),
    [
        (add_image, ["images"], "sm_121a"),
        (lambda _, m: m["libraries"]["probe"]["gpus"].append("8.7"), ["gpu"], "claims GPU 8.7"),
        (lambda _, m: m["cuda_architectures"].append("sm87"), ["gpu"], "lists sm87"),
        (lambda _, m: m["modules"].append("gemm"), ["manifest"], "gemm is listed but not in"),
        (lambda _, m: m["modules"].clear(), ["manifest"], "probe is in the wheel but not listed"),
        (lambda f, _: f.update({MODULE: f[MODULE] + b"\0"}), ["manifest"], "not the file"),
        (lambda _, m: m.pop("modules"), ["manifest"], "cannot be read"),
    ],
)
def test_false_manifest(audit, altered, change, checks, message):
    result = audit(altered(change))
    assert result.checks == checks
    assert message in result.messages


def test_missing_module(audit):
    result = audit(WHEEL, "--require-module=probe", "--require-module=mxfp8_gemm")
    assert result.checks == ["missing-module"]
    assert "mxfp8_gemm" in result.messages


def test_tag_of_another_cpu(audit, altered):
    assert audit(altered(lambda *_: None, WHEEL.name.replace("x86_64", "aarch64"))).checks == [
        "cpu"
    ]


def test_size_budget(audit):
    assert audit(WHEEL, f"--max-bytes={WHEEL.stat().st_size}").status == 0
    result = audit(WHEEL, f"--max-bytes={WHEEL.stat().st_size - 1}")
    assert result.checks == ["size"]
    assert "largest modules are probe (" in result.messages
    assert "largest architectures sm_" in result.messages


def test_truncated_wheel(audit, tmp_path):
    (tmp_path / "cut.whl").write_bytes(WHEEL.read_bytes()[:2000])
    result = audit(tmp_path / "cut.whl")
    assert result.status == 2
    assert "cut.whl is not a sound wheel" in result.messages
