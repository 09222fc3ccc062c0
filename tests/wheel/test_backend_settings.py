import pytest

from bazel.backend.cuda_wheel import settings


@pytest.fixture(autouse=True)
def no_list(monkeypatch):
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)


def options(table=None, given=None):
    return settings.bazel_options(settings.read(table or {}, given or {}))


def flag(name, value):
    return f"--@flashinfer_bazel//cuda_rules:{name}={value}"


def test_pip_wins_over_the_environment_and_that_over_the_file(monkeypatch):
    table = {"archs": ["8.0", "9.0"]}
    assert flag("archs", "8.0 9.0") in options(table)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.6;8.9")
    assert flag("archs", "8.6;8.9") in options(table)
    assert flag("archs", "12.0") in options(table, {"archs": "12.0"})


def test_values_as_people_write_them():
    assert flag("torch_version", "2.10") in options({"torch": " 2.10.0+cu130"})
    assert options({"bazel-options": ["--copt=-DA=b c"]})[-1] == "--copt=-DA=b c"
    assert options(given={"bazel-options": "-c dbg"})[-2:] == ["-c", "dbg"]


def test_an_installed_pytorch_sets_the_defaults(tmp_path, monkeypatch):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit")
    (tmp_path / "torch/version.py").write_text(
        "__version__ = '2.11.0+cu126'\ncuda: Optional[str] = '12.6'\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    folder = f"--repo_env=CUDA_RULES_TORCH={tmp_path / 'torch'}"
    assert {flag("torch_version", "2.11"), flag("toolkit", "12.6"), folder} <= set(options())
    assert flag("toolkit", "12.9") in options({"cuda": "12.9"})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"torch": 2.10}, "write torch in quotes"),
        ({"arch": "8.0"}, "no setting 'arch'; there are archs"),
        ({"cpu": "arm64"}, "use x86_64 or aarch64"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(SystemExit, match=message):
        options(table)
