"""The manual's samples run, or where they need a GPU, call functions as those are declared."""

import ast
import inspect

import pytest

from tests import manual


def test_both_kinds_of_sample_are_found():
    assert manual.samples(needing_a_gpu=False)
    assert manual.samples(needing_a_gpu=True)


@pytest.mark.parametrize("code", manual.samples(needing_a_gpu=False))
def test_sample_runs(code, monkeypatch, tmp_path):
    manual.run(code, monkeypatch, tmp_path)


@pytest.mark.parametrize("code", manual.samples(needing_a_gpu=True))
def test_sample_for_a_gpu_fits_the_signatures(code):
    tree, imported, checked = ast.parse(code), {}, 0
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            exec(ast.unparse(node), imported)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        path = ast.unparse(call.func).split(".")
        if path[0] not in imported or path[0] == "torch":
            continue
        known_length = not any(isinstance(each, ast.Starred) for each in call.args)
        signature = inspect.signature(eval(".".join(path), imported))
        bind = signature.bind if known_length else signature.bind_partial
        bind(*call.args, **{each.arg: each for each in call.keywords if each.arg})
        checked += 1
    assert checked
