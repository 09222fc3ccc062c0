import json

import pytest

from benchmarks.farm import log, simulate


def record(name, seconds, *inputs, **fields):
    def file(path):
        return {"path": f"bazel-out/{path}", "digest": {"hash": path[0], "sizeBytes": "1"}}

    return {
        "mnemonic": name,
        "inputs": [file(each) for each in inputs],
        "actualOutputs": [file(name)],
        "metrics": {"executionWallTime": f"{seconds}s"},
        **fields,
    }


def read(tmp_path, records, end=None):
    text = "".join(json.dumps(each, indent=2) for each in records)
    (tmp_path / "log").write_text(text[:end])
    return simulate.read_actions(log.records(tmp_path / "log"))


BUILD = [
    record("a", 1),
    record("b", 2, "a"),
    record("c", 2, "a"),
    record("d", 5.5, "a"),
    record("e", 1, "b", "c", "d-under-another-name"),
]


def test_critical_path_follows_names_and_contents(tmp_path):
    path = simulate.critical_path(read(tmp_path, BUILD))
    assert [action.name.strip() for action in path] == ["a", "d", "e"]


@pytest.mark.parametrize(("cores", "seconds"), [(1, 11.5), (2, 9.5), (64, 7.5)])
def test_duration(tmp_path, cores, seconds):
    assert simulate.duration(read(tmp_path, BUILD), cores) == seconds


@pytest.mark.parametrize(
    ("records", "end", "message"),
    [
        ([record("a", 0, cacheHit=True)], None, "not measured"),
        (BUILD, -9, "cut short"),
        ([], None, "no action"),
    ],
)
def test_log_without_all_times_is_refused(tmp_path, records, end, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, records, end)
