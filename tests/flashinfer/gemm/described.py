"""GPUs, wheels and GEMM modules that exist only as descriptions, under the real loader."""

import contextlib
import functools
from types import SimpleNamespace

import torch

import flashinfer_gemm
from flashinfer_gemm import arch
from flashinfer_gemm.gemm import dispatch, modules, tactics, tuning
from flashinfer_gemm.gemm.call import Call
from flashinfer_gemm.runtime import Loader
from flashinfer_gemm.runtime.providers import find_installed
from tests import installation

WHEEL = {
    "gemm_portable": "sm_80 sm_89 sm_90a sm_100a sm_103a sm_120f compute_89",
    "gemm_sm100": "sm_100f sm_110f",
    "gemm_sm103": "sm_103a",
    "gemm_sm120": "sm_120f",
}


class Described(torch.Tensor):
    """A CPU tensor that claims to be on a GPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda = True

    @property
    def device(self):
        return torch.device("cuda", self.index)

    def get_device(self):
        return self.index


def tensor(index, *shape, dtype=torch.float8_e4m3fn):
    made = torch.empty(shape, dtype=dtype).as_subclass(Described)
    made.index = index
    return made


def multiply(device=0, m=64, n=128):
    out = tensor(device, m, n, dtype=torch.bfloat16)
    return flashinfer_gemm.mm_fp8(
        tensor(device, m, 256), tensor(device, n, 256), out=out, backend="auto"
    )


class Module:
    """Has a default tactic for every call, and one with a workspace for M up to 16."""

    def __init__(self, name, launches):
        self.names = [f"{name}_default", f"{name}_small"]
        self.launches = launches

    def get_function(self, name):
        return getattr(self, name)

    def tactic_names(self):
        return self.names

    def offer(self, *call):
        m = Call(*call[:-1]).m
        return [0, 0, 4096 if m <= 16 else -1] if m else []

    def bind(self, index, *first):
        return lambda *call: self.launches.append(self.names[index]) or True


def set_up(monkeypatch, tmp_path, *gpus, wheel=WHEEL, build=b"1"):
    """Starts afresh on a host with these GPUs, `cuda:0` current. Returns the list of launches."""
    installation.isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("FLASHINFER_DISABLE_JIT", "1")
    root = tmp_path / f"wheels{len(list(tmp_path.glob('wheels*')))}"
    providers = [
        installation.provider(root, name, images, module=name, content=build)
        for name, images in wheel.items()
    ]
    installation.install_providers(monkeypatch, *providers)

    launches = []
    loader = Loader(find_installed())
    monkeypatch.setattr("tvm_ffi.load_module", lambda path: Module(path.stem, launches))

    def properties(device):
        return SimpleNamespace(name=f"GPU {gpus[device.index]}", multi_processor_count=100)

    monkeypatch.setattr(tactics, "default_loader", lambda: loader)
    monkeypatch.setattr(tactics, "gpu_of", lambda index: arch.Arch.parse(gpus[index]).gpu)
    monkeypatch.setattr(dispatch, "catalog_of", functools.cache(tactics.catalog_of.__wrapped__))
    monkeypatch.setattr(modules, "RUN_ON_HARDWARE", modules.MODULES)
    monkeypatch.setattr(tuning, "results", {})
    monkeypatch.setattr(tuning, "_accounted", {})
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    dispatch.forget_launchers()
    return launches
