import os
import re
from pathlib import Path

import pytest

from bazel.bootstrap import launcher, rule_sets
from bazel.pins import debian, install
from bazel.pins.store import FetchError

OUTSIDE = """
module(name = "mine")
bazel_dep(name = "flashinfer_bazel")
bazel_dep(name = "rules_python", version = "1.7.0")  # bazel_dep(name = "commented")
"""
ABSEIL = 'bazel_dep(\n    version = "20250814.1",\n    name = "abseil-cpp",\n)\n'


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Returns the arguments with which Bazel would be started on Debian, below a project."""
    (tmp_path / "share/bazel/install/base/platforms").mkdir(parents=True)
    (tmp_path / "project/below").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/below")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    monkeypatch.delenv(rule_sets.VARIABLE, raising=False)
    monkeypatch.setattr(debian, "is_host", lambda: True)
    monkeypatch.setattr(launcher, "ensure", lambda _: tmp_path)
    monkeypatch.setattr(install, "ensure", lambda _: tmp_path / "debian")
    monkeypatch.setattr(
        rule_sets, "_from_debian", lambda _, folder: (folder / "rules_python").mkdir()
    )

    def run(*arguments, module='module(name = "flashinfer_bazel")'):
        (tmp_path / "project/MODULE.bazel").write_text(module)
        started = []
        monkeypatch.setattr(os, "execve", lambda _, command, __: started.extend(command))
        launcher.main(arguments)
        return started

    return run


def added_rc(command):
    files = [word.removeprefix("--bazelrc=") for word in command if word.startswith("--bazelrc=")]
    return Path(files[0]) if files else None


def source(command):
    if not (rc := added_rc(command)):
        return "registry"
    return "builtin" if rc.with_name("rules_cc").exists() else "debian"


def overridden(command):
    return set(re.findall(r"--override_module=(\w+)", added_rc(command).read_text()))


def test_arguments_arrive_whole(launch):
    arguments = ["build", "--//cuda_rules:archs=8.0 9.0a", "'$x'"]
    assert launch(*arguments)[-3:] == arguments


@pytest.mark.parametrize(
    ("on_debian", "setting", "expected"),
    [
        (True, "", "debian"),
        (False, "", "registry"),
        (True, " Registry", "registry"),
        (False, "debian", "debian"),
        (False, "builtin", "builtin"),
    ],
)
def test_source_of_the_rule_sets(launch, monkeypatch, capsys, on_debian, setting, expected):
    monkeypatch.setattr(debian, "is_host", lambda: on_debian)
    monkeypatch.setenv(rule_sets.VARIABLE, setting)
    assert source(launch("version")) == expected
    assert not capsys.readouterr().err


def test_unknown_source_is_refused(launch, monkeypatch):
    monkeypatch.setenv(rule_sets.VARIABLE, "github")
    with pytest.raises(SystemExit, match="'github'; use registry, debian or builtin"):
        launch("version")


def test_debian_is_tried_once_unless_it_is_asked_for(launch, monkeypatch, capsys):
    def withdrawn(_):
        raise FetchError("no such package")

    monkeypatch.setattr(install, "ensure", withdrawn)
    assert source(launch("version")) == "builtin"
    assert "no such package" in capsys.readouterr().err
    assert source(launch("version")) == "builtin"
    assert not capsys.readouterr().err

    monkeypatch.setenv(rule_sets.VARIABLE, "debian")
    with pytest.raises(SystemExit, match="no such package"):
        launch("version")


def test_an_outside_project_keeps_its_registry_and_is_told_what_is_replaced(launch, capsys):
    assert "--registry" not in added_rc(launch("build", module=OUTSIDE)).read_text()
    assert re.search(r"older.*rules_python 1\.7\.0.*=registry", capsys.readouterr().err)


@pytest.mark.parametrize(
    "lines", [ABSEIL, 'bazel_dep(name = "protobuf")', 'include("//below:deps.MODULE.bazel")']
)
def test_a_project_that_needs_the_registry_gets_all_from_it(launch, lines):
    Path("deps.MODULE.bazel").write_text(ABSEIL)
    assert source(launch("build", module=OUTSIDE + lines)) == "registry"


def test_an_unrelated_project_gets_all_from_the_registry(launch):
    assert source(launch("build", module='module(name = "mine")')) == "registry"


def test_a_projects_own_overrides_hold(launch):
    Path("../.bazelrc").write_text(
        "common --override_module=platforms=/a\n# common --override_module=bazel_skylib=/b\n"
    )
    module = OUTSIDE + ABSEIL + 'git_override(module_name = "rules_cc", commit = "1")'
    ours = overridden(launch("build", "--override_module", "abseil-cpp=/c", module=module))
    assert {"bazel_skylib", "rules_python"} <= ours
    assert not {"platforms", "rules_cc"} & ours


def test_a_placeholder_never_hides_a_module_that_the_project_names(launch, monkeypatch):
    monkeypatch.setenv(rule_sets.VARIABLE, "debian")
    assert "zlib" not in overridden(launch("build", module=OUTSIDE + 'bazel_dep(name = "zlib")'))


def test_a_broken_module_file_is_left_to_bazel(launch):
    assert launch("build", module="bazel_dep(")[-1] == "build"
