"""Importing the package has no side effects, and it names only modules that the build has."""

import gc
import subprocess
import sys

from flashinfer_gemm.gemm.modules import MODULES
from flashinfer_gemm.jit import spec
from flashinfer_gemm.runtime import ModuleFunction
from tests.installation import child_environment

PROGRAM = """
import sys, torch

def refuse(*arguments):
    raise SystemExit("the import reached for CUDA")

def audit(event, arguments):
    writes = event == "open" and isinstance(arguments[1], str) and set(arguments[1]) & set("wax")
    if writes or event in ("os.mkdir", "subprocess.Popen"):
        raise SystemExit(f"the import caused {event} {arguments}")

torch.cuda._lazy_init = torch.cuda.is_available = torch.cuda.device_count = refuse
sys.addaudithook(audit)
import flashinfer_gemm
assert "torch._dynamo" not in sys.modules, "the import pays for torch.compile"
"""


def test_import_creates_no_context_no_file_and_no_process():
    command = [sys.executable, "-B", "-c", PROGRAM]
    result = subprocess.run(command, env=child_environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_operators_and_the_build_graph_name_the_same_modules():
    named = {each.module for each in gc.get_objects() if type(each) is ModuleFunction}
    assert named | set(MODULES) == spec.modules().keys()
