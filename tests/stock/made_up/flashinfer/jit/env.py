import os
from pathlib import Path

ARCH = os.environ["FLASHINFER_CUDA_ARCH_LIST"].replace(".", "")
DATA = Path(__file__).resolve().parents[1] / "data"
FLASHINFER_GEN_SRC_DIR = Path(os.environ["FLASHINFER_WORKSPACE_BASE"], ARCH, "generated")
