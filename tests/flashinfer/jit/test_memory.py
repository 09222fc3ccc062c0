"""Parallelism follows memory."""

import pytest

from flashinfer_gemm.jit import memory

GIB = 1 << 30


@pytest.mark.parametrize(
    ("needs", "room", "max_jobs", "jobs"),
    [
        ([3000] * 40, 7000, "64", 2),
        ([500, 3000, 500, 3000], 6600, "64", 3),
        ([3000] * 40, 1000, "64", 1),
        ([500] * 40, 100_000, " 4 ", 4),
        ([500] * 2, 100_000, "64", 2),
    ],
)
def test_jobs(monkeypatch, needs, room, max_jobs, jobs):
    monkeypatch.setenv("MAX_JOBS", max_jobs)
    assert memory.parallel_jobs(needs, room) == jobs


@pytest.mark.parametrize("value", ["0", "-1", "many"])
def test_a_bad_job_count_is_named(monkeypatch, value):
    monkeypatch.setenv("MAX_JOBS", value)
    with pytest.raises(ValueError, match="MAX_JOBS"):
        memory.parallel_jobs([1], 1)


@pytest.mark.parametrize(
    ("groups", "files", "room_mb"),
    [
        ("0::/", {"memory.max": "max"}, 64 * 1024),
        (
            "0::/pod/job",
            {
                "pod/job/memory.max": "max",
                "pod/memory.max": 8 * GIB,
                "pod/memory.stat": f"anon {GIB}\nfile {6 * GIB}\nanon_thp 5",
            },
            7 * 1024,
        ),
        (
            "5:cpu:/a\n4:memory:/docker/a",
            {"memory/memory.limit_in_bytes": 4 * GIB, "memory/memory.stat": f"total_rss {GIB}"},
            3 * 1024,
        ),
    ],
)
def test_a_container_has_less_room_than_its_host(tmp_path, groups, files, room_mb):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files |= {"proc/self/cgroup": groups, "proc/meminfo": f"MemAvailable:   {64 << 20} kB"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.available_mb(tmp_path) == room_mb
