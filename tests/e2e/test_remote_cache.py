"""Two clones and a real BuildGrid server."""

import re
import socket
import subprocess
import sys
import time

import pytest

CONFIG = """
server:
  - !channel {{address: "{address}", insecure-mode: true}}
authorization: {{method: none}}
storages:
  - !lru-storage &storage {{size: 256MB}}
caches:
  - !lru-action-cache &cache {{storage: *storage, max-cached-refs: 1024}}
instances:
  - name: ""
    services:
      - !action-cache {{cache: *cache}}
      - !cas {{storage: *storage}}
      - !bytestream {{storage: *storage}}
thread-pool-size: 20
"""


@pytest.fixture
def server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        endpoint = unused.getsockname()
    (tmp_path / "config.yml").write_text(CONFIG.format(address="{}:{}".format(*endpoint)))
    bgd = [sys.executable, "-c", "from buildgrid.server.app import cli; cli()"]
    process = subprocess.Popen([*bgd, "server", "start", tmp_path / "config.yml"])
    try:
        for _ in range(600):
            assert process.poll() is None
            with socket.socket() as probe:
                if probe.connect_ex(endpoint) == 0:
                    break
            time.sleep(0.2)
        process.url = "grpc://{}:{}".format(*endpoint)
        yield process
    finally:
        process.kill()
        process.wait()


def runners(output):
    """How Bazel ran the actions that are programs, such as `remote cache hit`."""
    summary = re.search(r"INFO: \d+ process(?:es)?: (.*)\.", output)[1]
    return set(re.findall(r"\d+ ([^,]+)", summary)) - {"internal"}


def wheel(clone):
    (path,) = clone.root.glob("bazel-bin/tests/cuda_rules/probe/wheel_all/*.whl")
    return path.read_bytes()


def test_cache_is_shared_between_clones_and_may_fail(clone, server):
    first, second = clone("first"), clone("second-with-a-longer-name")
    build = [
        "build",
        "--config=ci",
        "--disk_cache=",
        f"--remote_cache={server.url}",
        "--//cuda_rules:archs=8.0",
        "//tests/cuda_rules/probe:wheel_all",
    ]

    first.bazel(*build)
    first.bazel("clean")
    assert "remote cache hit" not in runners(first.bazel(*build, "--config=upload")), (
        "uploads are opt-in"
    )

    assert runners(second.bazel(*build)) == {"remote cache hit"}
    assert wheel(second) == wheel(first)

    second.bazel("clean")
    process = second.start(*build, "--subcommands")
    output = ""
    for line in process.stdout:
        output += line
        if "for the host" in line and line.startswith("SUBCOMMAND"):
            server.kill()
    assert process.wait() == 0, output
    assert {"remote cache hit"} < runners(output), "the server died midway"

    second.bazel("clean")
    assert "remote cache hit" not in runners(second.bazel(*build))
    assert wheel(second) == wheel(first), "another folder, home and time give the same bytes"
