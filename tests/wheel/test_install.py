"""The wheels as pip, twine, auditwheel and the package see them."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests import tools

ROWS = {row["name"]: row for row in json.loads(tools.path("MATRIX").read_text())}
PROBES = {path.parent.name: path for path in tools.paths("PROBE_WHEELS")}
PROVIDERS = tools.paths("PROBE_PROVIDERS")

LIST_PROVIDERS = """
import json, flashinfer_gemm_jit_cache as shim
print(json.dumps({
    p.provider_id: [p.version, p.cuda_architectures, list(p.libraries["probe"]["kernels"].values())]
    for p in shim.get_jit_cache_providers() if (p.jit_cache_dir / "probe/probe.so").is_file()
}))
"""


def install(target, cpu, *wheels):
    options = ["--no-index", "--only-binary=:all:", f"--platform=manylinux_2_28_{cpu}"]
    tools.run(
        sys.executable,
        "-m",
        "pip",
        "--isolated",
        "install",
        *options,
        f"--target={target}",
        *wheels,
    )


def python(site, code):
    environment = {**os.environ, "PYTHONPATH": f"{site}:{os.environ['PYTHONPATH']}"}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


@pytest.mark.parametrize("name", ROWS)
def test_all_in_one_wheel_of_each_row(tmp_path, name):
    row = ROWS[name]
    install(tmp_path, row["cpu"], PROBES[name])
    version, architectures, _ = python(tmp_path, LIST_PROVIDERS)[0]["all"]
    assert version.endswith("+" + row["cuda"])
    assert architectures == row["providers"]


def test_split_wheels(tmp_path):
    install(tmp_path, "aarch64", *PROVIDERS)
    found, _ = python(tmp_path, LIST_PROVIDERS)
    assert sorted(found) == sorted(ROWS["aarch64_cu130"]["providers"])
    assert found["sm121a"][1:] == [["sm121a"], [["sm_121a"]]]
    assert found["sm89"][1:] == [["sm89"], [["sm_89", "compute_89"]]]

    folder = tmp_path / "flashinfer_gemm_jit_cache/providers"
    (folder / "sm80/manifest.json").write_text("{")
    manifest = folder / "sm89/manifest.json"
    manifest.write_text(manifest.read_text().replace("+cu130", "+cu128"))
    left, warnings = python(tmp_path, LIST_PROVIDERS)
    assert set(found) - set(left) == {"sm80", "sm89"}
    assert "sm80 is skipped: its manifest is broken" in warnings
    assert re.search(r"sm89 is skipped: it is version \S+\+cu128", warnings)


def test_package_picks_images_from_the_main_wheel(tmp_path):
    install(tmp_path, "aarch64", tools.path("WHEEL"))
    chosen, _ = python(
        tmp_path,
        """
import json, os
os.environ["FLASHINFER_DISABLE_JIT"] = "1"
from cuda_rules.arch import Gpu
from flashinfer_gemm.runtime import default_loader
gpus = [Gpu(7, 0), Gpu(8, 6), Gpu(9, 0), Gpu(12, 0), Gpu(12, 1), Gpu(13, 0)]
choices = [default_loader().choose("fp4_quantization", gpu) for gpu in gpus]
print(json.dumps([" ".join(map(str, c.images.values())) if c else None for c in choices]))
""",
    )
    assert chosen == [None, "sm_80", "sm_90a", "sm_120f", "sm_121a", "compute_89"]


def test_twine():
    wheels = [tools.path("WHEEL"), *PROBES.values(), *PROVIDERS]
    assert tools.run(sys.executable, "-m", "twine", "check", *wheels).count("PASSED") == len(wheels)


@pytest.mark.parametrize(
    "wheel", [tools.path("WHEEL"), PROBES["x86_64_cu128"]], ids=["aarch64", "x86_64"]
)
def test_auditwheel(wheel):
    report = json.loads(tools.run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert int(re.match(r"manylinux_2_(\d+)_", report["sym_tag"])[1]) <= 28
    # PyTorch and tvm-ffi bring these, so they are not grafted into the wheel.
    assert {name.partition(".")[0] for name in report["external_libs"]} <= {
        "libcudart",
        "libtvm_ffi",
    }
