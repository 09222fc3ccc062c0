"""The switch under which the GPU tests may not skip."""

import pytest

from tests.gpu import conftest
from tests.gpu_switch import SWITCH


@pytest.mark.parametrize(
    ("value", "outcome"), [("", pytest.skip), ("0", pytest.skip), ("1", pytest.fail)]
)
def test_without_a_gpu(monkeypatch, value, outcome):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv(SWITCH, value)
    with pytest.raises(BaseException, match="needs a CUDA GPU") as raised:
        conftest.pytest_runtest_setup(None)
    assert raised.type is outcome.Exception
