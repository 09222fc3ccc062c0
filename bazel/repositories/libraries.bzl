"""NVIDIA's libraries, each of which is pinned for both CPUs and both major versions of CUDA."""

# What each library's headers or binaries need of the others.
LIBRARIES = {
    "cublas": [],
    "cufft": [],
    "curand": [],
    "cusolver": ["cublas", "cusparse"],
    "cusparse": ["nvjitlink"],
    "nccl": [],
    "nvjitlink": [],
    "nvrtc": [],
}
