import os
import subprocess
import sys

from .jit.env import ARCH, DATA
from .jit.spec import Spec, generate

KERNEL = b"""#include <cuda_fp16.h>
extern "C" __global__ void fill(__half* x) { *x = N; }"""
GREETING = r"""'-DGREETING="costs $5"'"""


def get_default_config():
    return {"tiles": [16], "add_unbuildable": True}


def detect_sm_capabilities():
    return {"hopper": ARCH == "90a", "blackwell": ARCH in ("100a", "103a")}


def gen_tile_module(name, size):
    generate(f"{name}/size.inc", f"constexpr int kSize = {size};\n")
    return Spec(name, [generate(f"{name}/tile.cu", (DATA / "tile.cu").read_text())])


def gen_download_modules(kind):
    raise RuntimeError(f"FLASHINFER_NO_DOWNLOAD is set, so there are no {kind} cubins")


def gen_tool_module():
    subprocess.run([sys.executable, "-c", ""], check=True)


def _cubin(folder):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(KERNEL, b"kernel.cu", 0, [], [])
    options = [f"--gpu-architecture=sm_{ARCH}", f"-I{os.environ['CUDA_HOME']}/include", "-DN=5"]
    nvrtc.nvrtcCompileProgram(program, len(options), [each.encode() for each in options])
    cubin = b"\0" * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, cubin)
    folder.mkdir(parents=True)
    (folder / "cubin").write_bytes(cubin)
    return {"filler": folder / "cubin"}


def _unbuildable():
    from .jit.comm import gen_network_module

    return [
        *gen_download_modules("gemm"),
        gen_tool_module(),
        gen_network_module(),
        Spec("in_header", ["tile.cu"], embedded_cubin_factory=lambda at: _cubin(at) and {}),
        Spec("with_nccl", ["tile.cu"], extra_ldflags=["-ltorch", "-lnccl"]),
        Spec("with_torch", ["tile.cu"], "-I/torch/include", extra_ldflags=["-L/lib", "-ltorch"]),
        Spec("with_ptx", ["tile.cu"], code="arch=compute_90a,code=compute_90a"),
        Spec("other_gpu", ["tile.cu"], code="arch=compute_120a,code=sm_120a"),
        Spec("host_headers", ["tile.cu"], flags="-I/usr/include"),
        Spec("absolute", [generate("absolute.cu", f'#include "{DATA}/tile.cu"\n')]),
    ]


def gen_all_modules(tiles_, sm_capabilities, add_unbuildable):
    specs = [
        Spec("faulty", ["faulty.cu", "greeting.cc"], GREETING, extra_ldflags=["-lcuda"]),
        Spec("host_only", ["greeting.cc"], GREETING, extra_ldflags=["-lcublas"]),
        *(gen_tile_module(f"tile_{size}", size) for size in tiles_),
        gen_tile_module("tile_best", 32 if sm_capabilities["hopper"] else 16),
    ]
    if sm_capabilities["hopper"]:
        specs.append(gen_tile_module("long_" * 40, 16))  # Attention modules have such names.
        specs.append(Spec("embedding", ["embedding.cc"], embedded_cubin_factory=_cubin))
        specs.append(Spec("linked", ["caller.cu", "callee.cu"], "-rdc=true"))
    if sm_capabilities["blackwell"]:
        specs.append(Spec("family", ["callee.cu"], code="arch=compute_100f,code=sm_100f"))
        specs.append(Spec("exact", ["callee.cu"]))
    return specs + (_unbuildable() if add_unbuildable else [])
