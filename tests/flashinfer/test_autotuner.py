"""Tuning's buckets, options and cache, with described GPUs and given timings."""

import functools
import json
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from flashinfer_gemm import autotune
from flashinfer_gemm.gemm import tuning, tuning_cache
from flashinfer_gemm.gemm.tuning_cache import Target
from tests.flashinfer.gemm import described
from tests.flashinfer.gemm.described import multiply

DEFAULT, SMALL = "gemm_portable_default", "gemm_portable_small"


@pytest.fixture
def host(monkeypatch, tmp_path):
    return functools.partial(described.set_up, monkeypatch, tmp_path)


@pytest.fixture(autouse=True)
def timed_rows(monkeypatch):
    """The small tactic is 5% faster at M = 8 and slower elsewhere. Lists each M that was timed."""
    rows = []

    def time_tactics(tactics, call, replays):
        rows.append(call.m)
        return [{DEFAULT: 1, SMALL: 0.95 if call.m == 8 else 2}[each.name] for each in tactics]

    monkeypatch.setattr(tuning, "time_tactics", time_tactics)
    return rows


@pytest.fixture
def cache(host, tmp_path):
    path = tmp_path / "new folder" / "tuning.json"
    host("8.0")
    with autotune(cache=str(path)):
        multiply()
    return path


def rows_that_use_small(launches):
    launches.clear()
    for m in range(1, 40):
        multiply(m=m)
    return [m for m, name in enumerate(launches, 1) if name == SMALL]


def test_one_pass_tunes_every_smaller_bucket_once(host, timed_rows):
    launches = host("8.0")
    assert rows_that_use_small(launches) == []
    with autotune():
        multiply(m=40)
        multiply(m=33)
    assert timed_rows == [1, 2, 4, 8, 16, 32]
    assert rows_that_use_small(launches) == list(range(8, 16))
    multiply(m=8, n=256)
    assert launches[-1] == DEFAULT


def test_rounding_up(host, timed_rows):
    launches = host("8.0")
    with autotune(round_up=True):
        multiply(m=40)
        assert rows_that_use_small(launches) == [5, 6, 7, 8]
    assert timed_rows == [1, 2, 4, 8, 16, 32, 40]


def test_a_result_does_not_reach_far_beyond_its_bucket(host, timed_rows):
    launches = host("8.0")
    with autotune(tuning_buckets=[8, 100, 8]), autotune():
        multiply()
    assert timed_rows == [8]
    assert rows_that_use_small(launches) == list(range(8, 16))


def test_a_tie_goes_to_the_heuristics(host):
    launches = host("8.0")
    with autotune(tie_tolerance=0.1):
        multiply()
    assert rows_that_use_small(launches) == []


def test_nothing_is_timed_when_skipped_or_switched_off(host, timed_rows):
    host("8.0")
    with autotune(skip_ops="fp8_gemm"), autotune(skip_ops={"fp4_gemm"}):
        multiply()
    with autotune(skip_ops=["mm_fp8"]):
        multiply()
    with autotune(False):
        multiply()
    assert timed_rows == []


@pytest.mark.parametrize(
    "options",
    [
        {"tune_mode": "tuning.json"},
        {"tuning_buckets": ()},
        {"tuning_buckets": (0, 4)},
        {"cuda_graph_profile_replays": 0},
        {"tie_tolerance": 1},
        {"cache": "."},
        {"cache": f"{__file__}/tuning.json"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))), autotune(**options):
        pass


def test_a_later_process_reads_the_cache_and_leaves_it_alone(host, cache, timed_rows):
    launches, inode = host("8.0"), cache.stat().st_ino
    timed_rows.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with autotune(cache=cache):
            multiply()
    assert rows_that_use_small(launches) == list(range(8, 16))
    assert timed_rows == []
    assert cache.stat().st_ino == inode


@pytest.mark.parametrize(
    ("gpu", "build", "reason"), [("8.9", b"1", "another GPU"), ("8.0", b"2", "another build")]
)
def test_a_stale_cache_is_ignored(host, cache, gpu, build, reason):
    launches = host(gpu, build=build)
    with pytest.warns(RuntimeWarning, match=reason) as caught, autotune(False, cache=cache):
        assert rows_that_use_small(launches) == []
    assert len(caught) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text.replace('"version": 1', '"version": 0'),
        lambda text: text.replace('"8"', '"eight"'),
        lambda text: "[]",
        lambda text: "",
    ],
)
def test_a_corrupt_cache_is_ignored_and_replaced(host, cache, damage):
    good = cache.read_text()
    cache.write_text(damage(good))
    launches = host("8.0")
    with pytest.warns(RuntimeWarning, match="is ignored"), autotune(False, cache=cache):
        assert rows_that_use_small(launches) == []
    with pytest.warns(RuntimeWarning, match="is ignored"), autotune(cache=cache):
        multiply()
    assert cache.read_text() == good
    assert cache.with_name(f"{cache.name}.ignored").read_text() == damage(good)


def test_a_cached_tactic_passes_the_same_filter(host, cache):
    cache.write_text(cache.read_text().replace(SMALL, "gemm_sm120_default"))
    launches = host("8.0")
    with autotune(False, cache=cache):
        multiply(m=8)
    assert launches == [DEFAULT]


def test_writers_lose_nothing_and_readers_see_whole_files(tmp_path):
    path = tmp_path / "tuning.json"

    def write(rank):
        for step in range(10):
            tuning_cache.save(path, {Target("gpu", "build"): {f"{rank}": {step: "tactic"}}})
            json.loads(path.read_text())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    expected = {f"{rank}": dict.fromkeys(range(10), "tactic") for rank in range(8)}
    assert tuning_cache.load(path) == {Target("gpu", "build"): expected}


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_results_are_saved_after_an_exception(host, cache, tmp_path, error):
    def fail():
        multiply()
        raise error

    host("8.0")
    with pytest.raises(error), autotune(cache=tmp_path / "interrupted.json"):
        fail()
    assert (tmp_path / "interrupted.json").read_text() == cache.read_text()


def test_a_cache_that_is_not_a_regular_file_is_left_alone(host, tmp_path):
    launches, folder = host("8.0"), tmp_path / "pipes"
    folder.mkdir()
    os.mkfifo(folder / "pipe")
    with pytest.warns(RuntimeWarning, match="not a regular file"), autotune(cache=folder / "pipe"):
        multiply()
    assert [path.is_fifo() for path in folder.iterdir()] == [True]
    assert rows_that_use_small(launches) == list(range(8, 16))


def test_progress_is_shown_only_while_there_is_work(host, caplog):
    host("8.0")
    with autotune():
        multiply(m=8)
        multiply(m=9)
    started, ended = caplog.messages
    assert "tuning mm_fp8" in started
    assert started.endswith("M = 1, 2, 4, 8")
    assert "1 of 4 sizes" in ended


def test_a_size_that_does_not_fit_in_memory_stays_untuned(host, monkeypatch, timed_rows, caplog):
    launches, time_tactics = host("8.0"), tuning.time_tactics

    def short_of_memory(tactics, call, replays):
        if call.m == 8:
            raise torch.OutOfMemoryError
        return time_tactics(tactics, call, replays)

    with monkeypatch.context() as patch, autotune():
        patch.setattr(tuning, "time_tactics", short_of_memory)
        multiply(m=16)
    assert launches == [DEFAULT]
    assert "too little GPU memory is free to tune M = 8" in caplog.text
    with autotune():
        multiply(m=16)
    assert timed_rows == [1, 2, 4, 16, 8]
