import os
from dataclasses import dataclass

from .env import ARCH, DATA, FLASHINFER_GEN_SRC_DIR


def generate(name, text):
    path = FLASHINFER_GEN_SRC_DIR / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@dataclass
class Spec:
    name: str
    sources: list
    flags: str = ""
    code: str = f"arch=compute_{ARCH},code=sm_{ARCH}"
    extra_ldflags: list | None = None
    embedded_cubin_factory: object = None

    def get_compile_commands(self):
        common = f"-isystem {os.environ['CUDA_HOME']}/include -isystem {DATA}/include {self.flags}"
        options = {".cu": f"--threads=1 -gencode={self.code} {common}", ".cc": f"-fPIC {common}"}
        return [
            {"file": str(path), "command": f"compiler -c {path} {options[path.suffix]} -o out.o"}
            for path in (DATA / source for source in self.sources)
        ]
