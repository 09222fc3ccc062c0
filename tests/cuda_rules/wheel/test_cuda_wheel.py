"""Somebody else's wheels, as pip, twine and their own loader see them."""

import json
import sys
import zipfile
from importlib import metadata

import pytest

from cuda_rules.wheel.__main__ import main
from tests import tools

WHOLE = tools.path("WHOLE")
MAIN, SM80, SM90A = tools.paths("SPLIT")

FIND = """
import json
from mine import providers
def find(gpu):
    try:
        path = providers.find("probe", gpu)
        return path.parent.name if path.is_file() else None
    except ImportError as error:
        return str(error)
print(json.dumps([find(gpu) for gpu in [(7, 5), (8, 6), (9, 0), (12, 1)]]))
"""


def install(target, *requirements):
    options = ["--no-index", f"--find-links={MAIN.parent}", f"--target={target}"]
    tools.run(sys.executable, "-m", "pip", "--isolated", "install", *options, *requirements)


def found(site):
    return json.loads(tools.run(sys.executable, "-c", FIND, env={"PYTHONPATH": str(site)}))


def test_whole_wheel(tmp_path):
    assert WHOLE.name == "my_kernels-1.0+cu130-py3-none-manylinux_2_28_x86_64.whl"
    install(tmp_path, WHOLE)
    assert {"__init__.py", "probe.so"} <= {path.name for path in (tmp_path / "mine").iterdir()}
    (installed,) = metadata.distributions(path=[str(tmp_path)])
    fields = installed.metadata
    assert (fields["Name"], fields["Author"], fields["Summary"]) == (
        "My.Kernels",
        "Zoë",
        "Two lines",
    )
    assert "Kernels by Zoë." in fields.json["description"]
    assert installed.requires == [
        """tomli ; (python_version < '3.11') and extra == "old-python\""""
    ]
    assert installed.read_text(f"licenses/{fields['License-File']}").startswith("The terms")
    assert (tmp_path / "bin/mine").exists()


def test_manifest_lies_beside_the_modules():
    folder = zipfile.Path(tools.path("WITH_MANIFEST"), "with_manifest/providers/all/")
    described = json.loads((folder / "manifest.json").read_text())["libraries"]["probe"]
    assert described["gpus"] == ["8.0", "9.0"]
    assert described["size"] == len((folder / "probe.so").read_bytes())


def test_twine():
    wheels = [WHOLE, MAIN, SM80]
    assert tools.run(sys.executable, "-m", "twine", "check", *wheels).count("PASSED") == 3


def test_loader_picks_the_best_installed_part(tmp_path):
    assert MAIN.name == "my_kernels-1.0+cu130-py3-none-any.whl"
    install(tmp_path / "all", "my-kernels[all-gpus]")
    none = "no part of My.Kernels has probe for GPU 7.5"
    assert found(tmp_path / "all") == [none, "sm80", "sm90a", "sm80"]

    install(tmp_path / "ampere", SM80)
    assert found(tmp_path / "ampere") == [none, "sm80", "sm80", "sm80"]

    manifest = tmp_path / "ampere/mine/providers/sm80/manifest.json"
    manifest.write_text(manifest.read_text().replace("1.0+", "0.9+"))
    assert found(tmp_path / "ampere")[2].endswith("pip install My.Kernels-sm90a==1.0+cu130")


def test_plain_py_wheel_takes_a_licence_and_a_local_version(tmp_path):
    install(tmp_path, tools.path("PLAIN"))
    assert (tmp_path / "plain-1.0+cu130.dist-info/LICENSE").is_file()


@pytest.fixture
def finish(tmp_path, capsys):
    """Runs the action on a `py_wheel` that is written as one release of rules_python would."""

    def run(
        fields=(), files=(), compression=zipfile.ZIP_STORED, generator="one", options=(), gpus=()
    ):
        with zipfile.ZipFile(tmp_path / "python.whl", "w", compression) as packed:
            packed.writestr("mine/a.py", "")
            for name in ("METADATA", "WHEEL", "RECORD"):
                packed.writestr(f"python-0.dist-info/{name}", generator)
        empty = "summary author author_email license python_requires description classifiers"
        described = dict.fromkeys(empty.split(), "") | {"project_urls": {}, "extra_requires": {}}
        spec = dict.fromkeys(["entry_points", "is_part", "loader", "manifest", "report"])
        spec["metadata"] = described | {"distribution": "mine", "version": "1", "requires": []}
        spec["metadata"].update(fields)
        (tmp_path / "required.json").write_text('{"9.0": ["hopper"]}')
        spec.update(for_any_python=[], gpus=gpus)
        spec.update(required_by_gpu=str(tmp_path / "required.json"))
        spec.update(python_wheel=packed.filename, files=[[name, __file__] for name in files])
        (tmp_path / "spec.json").write_text(json.dumps(spec))
        output = tmp_path / "mine-1-py3-none-any.whl"
        status = main(str(tmp_path / "spec.json"), str(output), *options)
        assert output.exists() == (status == 0)
        return capsys.readouterr().err if status else output.read_bytes()

    return run


def test_bytes_do_not_depend_on_rules_python(finish):
    assert finish() == finish(compression=zipfile.ZIP_DEFLATED, generator="another")
    assert finish() != finish(files=["mine/b.py"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fields": {"version": "v1.0-rc1"}}, "must be written like 1.0, 1.0rc1"),
        ({"fields": {"distribution": "my kernels"}}, "must be letters and digits"),
        ({"files": ["mine/a.py"]}, "two files would be installed as mine/a.py"),
        ({"files": ["../a.py"]}, "outside site-packages"),
        ({"options": ["--max-bytes=100"]}, "To fix: split the cuda_wheel by GPU"),
        ({"gpus": ["8.0", "9.0"]}, "it should hold module hopper"),
    ],
)
def test_refusals(finish, arguments, message):
    assert message in finish(**arguments)
