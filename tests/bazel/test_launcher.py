import os

import pytest

from bazel.bootstrap import launcher
from bazel.pins import debian


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Returns the arguments with which Bazel would be started."""
    (tmp_path / "share/bazel/install/base").mkdir(parents=True)
    started = []
    monkeypatch.setattr(launcher, "ensure", lambda _: tmp_path)
    monkeypatch.setattr(launcher.rule_sets, "bazelrc", lambda: "debian.bazelrc")
    monkeypatch.setattr(os, "execve", lambda _, command, __: started.extend(command))

    def run(*arguments):
        launcher.main(arguments)
        return started

    return run


def test_arguments_arrive_whole(launch):
    arguments = ["build", "--//cuda_rules:archs=8.0 9.0a", "'$x'"]
    assert launch(*arguments)[-3:] == arguments


@pytest.mark.parametrize(
    ("on_debian", "setting", "from_debian"),
    [(True, "", True), (False, "", False), (True, " Registry", False), (False, "debian", True)],
)
def test_source_of_the_rule_sets(launch, monkeypatch, on_debian, setting, from_debian):
    monkeypatch.setattr(debian, "is_host", lambda: on_debian)
    monkeypatch.setenv("FLASHINFER_BAZEL_RULES", setting)
    assert ("--bazelrc=debian.bazelrc" in launch("version")) == from_debian


def test_unknown_source_is_refused(launch, monkeypatch):
    monkeypatch.setenv("FLASHINFER_BAZEL_RULES", "github")
    with pytest.raises(SystemExit, match="'github'; use debian or registry"):
        launch("version")
