"""What the CUDA rules tell each other. Images, GPUs and toolkits are the tuples of arch/model.bzl."""

CudaSelectionInfo = provider(
    doc = "What the flags and the platform have chosen.",
    fields = {
        "include_folders": "The folders that the toolkit's headers add to a C++ rule's.",
        "listed": "The parsed architecture list.",
        "toolchain": "The `cuda_toolchain` for the toolkit and CPU.",
        "toolkit_includes": "Those folders, without their empty twins among Bazel's outputs.",
    },
)

# How a library holds its device code: as images apart from its host objects, or inside those
# objects, either waiting for a device link or finished.
SPLIT = "split"
RELOCATABLE = "relocatable"
WHOLE = "whole"

CudaInfo = provider(
    doc = "The compiled pieces of one `cuda_library`.",
    fields = {
        "description": "If RELOCATABLE, what the device link needs of it.",
        "images": "The images that the architecture list gives this library; possibly none.",
        "label": "The library's label.",
        "host_linkopts": "Its options for the host linker.",
        "layout": "SPLIT, RELOCATABLE or WHOLE.",
        "units": "For each source, a struct with its `host_object` and, if SPLIT, `fatbin_objects` by tuple of images.",
    },
)

CudaModuleInfo = provider(
    doc = """A linked and audited module.

Each form of it is a struct: `file`, the shared library; `findings`, a file with those of its reported
checks, or None; `kernels`, a dict from the label of each `cuda_library` to its images;
and `gpus`, the listed GPUs that all of those serve.""",
    fields = {
        "allowed_libraries": "Further shared libraries that it may need.",
        "name": "The module's name.",
        "pdl": "Whether its kernels may be launched with PDL.",
        "per_gpu": "For each GPU that it serves, a form with that GPU's images alone.",
        "whole": "The form with all images, or None if the module serves no listed GPU.",
    },
)
