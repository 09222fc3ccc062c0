import multiprocessing
import os
import signal
import time

import pytest

from bazel.pins import store


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))


def start(fill):
    process = multiprocessing.get_context("fork").Process(
        target=store.cached, args=("b", [b"key"], fill)
    )
    process.start()
    return process


def test_processes_that_start_together_install_once(tmp_path):
    def fill(_):
        (tmp_path / f"filled-by-{os.getpid()}").touch()
        time.sleep(0.2)

    processes = [start(fill) for _ in range(4)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    assert len(list(tmp_path.glob("filled-by-*"))) == 1


def test_a_killed_install_leaves_nothing_behind():
    def die(folder):
        (folder / "half").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    start(die).join()
    folder = store.cached("b", [b"key"], lambda folder: (folder / "whole").touch())
    assert sorted(path.name for path in folder.iterdir()) == [".complete", "whole"]


def test_another_key_is_another_folder():
    first, again, other = (store.cached("b", [key], lambda _: None) for key in (b"1", b"1", b"2"))
    assert first == again != other


def test_a_missing_program_is_named():
    with pytest.raises(store.FetchError, match="no-such-client is needed"):
        store.run(["no-such-client"])
