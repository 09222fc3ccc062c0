"""Many processes over one cache folder, some of which die."""

import fcntl
import logging
import multiprocessing
import time

import pytest

from flashinfer_gemm.jit import cache

_FORK = multiprocessing.get_context("fork")


def builder(log, content=b"whole", stall=False):
    def build(scratch):
        (scratch / "out").write_bytes(content[:2])
        with log.open("a") as file:
            file.write("build\n")
        while stall:
            time.sleep(1)
        (scratch / "out").write_bytes(content)
        return scratch / "out"

    return build


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_eight_ranks_and_the_one_that_compiles_is_killed(tmp_path):
    library, log, said = tmp_path / "entry" / "demo.so", tmp_path / "log", tmp_path / "said"
    said.touch()

    def rank(stall):
        logging.getLogger("flashinfer_gemm").addHandler(logging.FileHandler(said))
        cache.publish_once(library, builder(log, stall=stall))
        assert library.read_bytes() == b"whole"

    doomed, *others = (_FORK.Process(target=rank, args=(n == 0,), daemon=True) for n in range(8))
    doomed.start()
    wait_for(lambda: log.exists() and log.read_text())
    for process in others:
        process.start()
    wait_for(lambda: said.read_text().count("waiting for another process") == 7)
    assert not library.exists()
    doomed.kill()
    for process in others:
        process.join(60)

    assert [process.exitcode for process in others] == [0] * 7
    assert log.read_text().split() == ["build"] * 2  # The killed one, and one more.
    assert {path.name for path in library.parent.iterdir()} == {"demo.so", "demo.sha256", "lock"}
    with (library.parent / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize("suffix", [".so", ".sha256"])
def test_a_truncated_entry_is_built_again(tmp_path, caplog, suffix):
    library = tmp_path / "demo.so"
    cache.publish_once(library, builder(tmp_path / "log"))
    library.with_suffix(suffix).write_bytes(b"wh")
    cache.publish_once(library, builder(tmp_path / "log", b"again"))
    assert library.read_bytes() == b"again"
    assert "is damaged" in caplog.text


def test_a_published_entry_is_only_read(tmp_path):
    """So a cache that was baked into an image works where it cannot be written."""
    library = tmp_path / "demo.so"
    cache.publish_once(library, builder(tmp_path / "log"))
    (tmp_path / "lock").unlink()
    cache.publish_once(library, None)
    assert not (tmp_path / "lock").exists()
