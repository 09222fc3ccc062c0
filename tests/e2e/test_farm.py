"""Remote execution on a real BuildGrid server with two buildbox workers."""

import time

import pytest

from benchmarks.farm import buildbox, log, loopback

# Runs one action as usual, then takes a second and never ends it.
STALLING_RUNNER = """#!/bin/sh
case "$*" in *--validate-parameters*|*--capabilities*|*--version*) ;; *)
  if [ -e "$0.ran" ]; then touch "$0.stalled"; exec sleep 3600; fi
  touch "$0.ran"
esac
exec "{runner}" "$@"
"""
BUILD = ["build", "--//cuda_rules:archs=8.0", "//tests/cuda_rules/probe:wheel_all"]


@pytest.fixture
def farm():
    try:
        buildbox.ensure()
    except buildbox.NotOfferedError as error:
        pytest.skip(str(error))
    with loopback.running() as farm:
        yield farm


def outputs(checkout, pattern):
    return list(checkout.root.glob(f"bazel-bin/tests/cuda_rules/probe/**/{pattern}"))


def test_farm_that_loses_a_worker_gives_the_local_bytes(clone, farm, tmp_path):
    checkout = clone("farm")
    runner = tmp_path / "runner"
    runner.write_text(STALLING_RUNNER.format(runner=farm.programs / "buildbox-run-hosttools"))
    runner.chmod(0o755)
    doomed = farm.add_worker("doomed", runner)

    build = checkout.start(
        *BUILD,
        "--config=remote",
        f"--remote_executor=grpc://{farm.address}",
        "--extra_execution_platforms=//benchmarks/farm:workers",
        f"--execution_log_json_file={tmp_path}/log.json",
        "--noshow_progress",
        "--verbose_failures",
    )
    while not runner.with_suffix(".stalled").exists():
        assert build.poll() is None, build.stdout.read()
        assert doomed.poll() is None, (farm.folder / "doomed.log").read_text()
        time.sleep(0.1)
    farm.add_worker("survivor")
    doomed.kill()
    output = build.communicate()[0]
    assert build.returncode == 0, output + (farm.folder / "buildgrid.log").read_text()[-8000:]

    records = list(log.records(tmp_path / "log.json"))
    assert {record["runner"] for record in records} == {"remote"}
    asked = {each["mnemonic"]: each.get("platform", {}).get("properties", []) for each in records}
    memory = {"name": "memory", "value": "512"}
    assert {name for name in asked if memory in asked[name]} == {"CudaDevice", "CudaHost"}
    between = ["*.job", "*.ptx", "*.o", "*.so"]
    assert not any(outputs(checkout, each) for each in between), "only the wheel is downloaded"
    (wheel,) = outputs(checkout, "*.whl")
    remote_bytes = wheel.read_bytes()

    checkout.bazel("clean")
    assert "cache hit" not in checkout.bazel(*BUILD, "--disk_cache=")
    assert all(outputs(checkout, each) for each in between)
    assert wheel.read_bytes() == remote_bytes
