"""Stand-ins for what the loader and the JIT find on a machine: wheels and compilers."""

import hashlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes

import flashinfer_gemm
from flashinfer_gemm import env

# Any shared library loads as a tvm-ffi module.
LOADABLE = Path(ml_dtypes._ml_dtypes_ext.__file__)

_COMPILER = """\
#!{python}
import pathlib, shutil, sys
home, arguments = pathlib.Path(__file__).parent.parent, sys.argv[1:]
if "--version" in arguments:
    print("c++ 14")
elif "--dryrun" in arguments:
    print('#$ INCLUDES="-I%s"' % (home / "include"))
    print("-D__CUDACC_VER_MAJOR__={} -D__CUDACC_VER_MINOR__={} -D__CUDACC_VER_BUILD__={}")
else:
    with open(home / "log", "a") as log:
        print(*arguments, file=log)
    output = pathlib.Path(arguments[arguments.index("-o") + 1])
    output.write_text("half")
    if (home / "fail").exists():
        sys.exit("kernel.cu(1): error: expected a declaration")
    shutil.copyfile({loadable!r}, output)
"""


def isolate(monkeypatch, tmp_path):
    """Hides this machine's settings, wheels and cache."""
    for name in env.VARIABLES + env.UPSTREAM_ONLY:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("FLASHINFER_WORKSPACE_BASE", str(tmp_path / "workspace"))
    monkeypatch.setattr("torch.version.cuda", "13.0")
    monkeypatch.setattr("flashinfer_gemm.runtime.driver.cuda_version", lambda: None)
    monkeypatch.setitem(sys.modules, "flashinfer_gemm_jit_cache", None)


def child_environment():
    """Lets a child interpreter import what this one imports."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def install_toolkit(monkeypatch, home, version="13.0.88"):
    """Compilers that log their arguments to `home/log`, and fail while `home/fail` exists."""
    for folder in ("bin", "include", "lib64"):
        (home / folder).mkdir(parents=True)
    (home / "lib64" / f"libcudart.so.{version.split('.')[0]}").touch()
    (home / "log").touch()
    script = _COMPILER.format(*version.split("."), python=sys.executable, loadable=str(LOADABLE))
    for name in ("nvcc", "c++"):
        (home / "bin" / name).write_text(script)
        (home / "bin" / name).chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(home))
    monkeypatch.setenv("CXX", str(home / "bin" / "c++"))
    return home


def install_cutlass(monkeypatch, root, version):
    (root / "include/cutlass").mkdir(parents=True)
    lines = map("#define CUTLASS_{} {}\n".format, ("MAJOR", "MINOR", "PATCH"), version.split("."))
    (root / "include/cutlass/version.h").write_text("".join(lines))
    monkeypatch.setenv("CUTLASS_PATH", str(root))


def provider(root, name, *kernels, module="fp4_quantization", content=None, **fields):
    """A provider of one module. Each of `kernels` lists the images of one of its kernels."""
    content = LOADABLE.read_bytes() if content is None else content
    library = root / name / module / f"{module}.so"
    library.parent.mkdir(parents=True)
    library.write_bytes(content)
    manifest = {
        "size": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
        "kernels": {f"//kernel:{index}": text.split() for index, text in enumerate(kernels)},
    }
    defaults = {
        "distribution": name,
        "version": f"{flashinfer_gemm.__version__}+cu130",
        "toolkit": "13.0",
        "jit_cache_dir": root / name,
        "cuda_architectures": [kernels[0].split()[0].replace("_", "")],
        "libraries": {module: manifest},
        "library": library,
    }
    return SimpleNamespace(**defaults | fields)


def install_providers(monkeypatch, *providers):
    shim = SimpleNamespace(get_jit_cache_providers=lambda: providers)
    monkeypatch.setitem(sys.modules, "flashinfer_gemm_jit_cache", shim)
