"""A new machine after Debian's testing suite has moved on; and what must not change a wheel."""

import json
from pathlib import Path

import pytest

from bazel.pins import debian, install
from tests import apt_mirror

PROBE = ["--disk_cache=", "--//cuda_rules:archs=8.0", "//tests/cuda_rules/probe:wheel_all"]


def wheel(clone, *options):
    clone.bazel("clean")
    clone.bazel("build", *PROBE, *options)
    (path,) = clone.root.glob("bazel-bin/tests/cuda_rules/probe/wheel_all*/*.whl")
    return path.read_bytes()


@pytest.fixture(scope="module")
def usual(clone):
    return clone("usual")


@pytest.fixture(scope="module")
def usual_wheel(usual):
    return wheel(usual)


@pytest.mark.parametrize(
    "options",
    [["--spawn_strategy=processwrapper-sandbox"], ["--config=unsandboxed"]],
    ids=["a sandbox that hides nothing", "no sandbox"],
)
def test_the_sandbox_does_not_change_a_wheel(usual, usual_wheel, options):
    assert wheel(usual, *options) == usual_wheel


@pytest.mark.skipif(not debian.is_host(), reason="other hosts do not ask Debian")
def test_the_build_outlives_debians_packages(clone, usual_wheel, tmp_path):
    new = clone("later")
    store = tmp_path / "cache/flashinfer-bazel"
    store.mkdir(parents=True)
    # The bundles of PyPI and conda-forge are kept, which saves fetching them again.
    for bundle in Path(new.environment["XDG_CACHE_HOME"], store.name).glob("*-*/"):
        if not bundle.name.startswith(("rule_sets", "modules")):
            (store / bundle.name).symlink_to(bundle)

    lock = json.loads(install.lock_text("rule_sets"))
    newer = {pin.split()[0]: ("99.0-1", {}) for pin in lock["debian"]}
    apt_mirror.publish(tmp_path, lock["suite"], newer)
    with apt_mirror.serve(tmp_path) as apt:
        new.environment |= apt | {"XDG_CACHE_HOME": str(store.parent), "FLASHINFER_BAZEL_RULES": ""}
        assert "99.0 is not the pinned" in new.bazel("version")

    # The mirror is gone now, and is not asked again.
    assert "bazelw:" not in new.bazel("build", "--nobuild", "//:wheel_aarch64_cu130", "//tests/...")
    new.bazel("test", "--test_lang_filters=-py,-cc", "//tests:all", "//tests/cuda_rules/...")
    assert wheel(new) == usual_wheel
