"""The files that version 0.1.0 wrote still open whole."""

import importlib.util
import json
import shutil
import sys
from pathlib import Path

import pytest

from flashinfer_gemm import autotune
from flashinfer_gemm.gemm import tuning
from flashinfer_gemm.runtime.providers import find_installed
from tests import installation
from tests.flashinfer.gemm import described

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/released/0.1.0"


def test_a_tuning_cache_is_read_and_keeps_its_entries(monkeypatch, tmp_path):
    cache = Path(shutil.copyfile(RELEASED / "tuning.json", tmp_path / "tuning.json"))
    (old,) = json.loads(cache.read_text())["results"]
    described.set_up(monkeypatch, tmp_path, "8.0")
    monkeypatch.setattr(tuning, "time_tactics", lambda tactics, *_: [1.0] * len(tactics))
    with autotune(cache=cache):
        (buckets,) = tuning.results[old["gpu"], old["build"]].values()
        assert buckets == {1: None, 2: "hopper_128x32"}
        with pytest.warns(RuntimeWarning, match="another GPU"):
            described.multiply()
    entries = json.loads(cache.read_text())["results"]
    assert len(entries) == 2
    assert old in entries


def test_a_manifest_gives_every_library_and_image(monkeypatch, tmp_path):
    installation.isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("FLASHINFER_DISABLE_VERSION_CHECK", "1")
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.2.0")
    source = ROOT / "bazel/wheel/flashinfer_gemm_jit_cache/__init__.py"
    spec = importlib.util.spec_from_file_location("flashinfer_gemm_jit_cache", source)
    shim = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, shim)
    spec.loader.exec_module(shim)
    installation.install_providers(monkeypatch, shim.Provider.read(RELEASED))

    (provider,) = find_installed().providers
    stored = json.loads((RELEASED / "manifest.json").read_text())["libraries"]
    assert provider.libraries.keys() == stored.keys()
    for name, library in provider.libraries.items():
        images = {label: list(map(str, each)) for label, each in library.kernels.items()}
        assert images == stored[name]["kernels"]
        assert (library.size, library.sha256) == (stored[name]["size"], stored[name]["sha256"])
