"""What the CUDA rules tell each other. Images, GPUs and toolkits are the tuples of arch/model.bzl."""

CudaSelectionInfo = provider(
    doc = "What the flags and the platform have chosen.",
    fields = {
        "listed": "The parsed architecture list, or None in the device configuration.",
        "toolchain": "The `cuda_toolchain` for the toolkit and CPU.",
    },
)

CudaDeviceInfo = provider(
    doc = "The device code of a library, for every architecture that it could be asked for.",
    fields = {
        "code": "For each source, a dict from architecture to the result of `compile_device`.",
        "recipe": "The sources and flags that the code comes from, free of configuration paths.",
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
        "images": "The images that the architecture list gives this library; possibly none.",
        "label": "The library's label.",
        "device_linkopts": "Its options for the device link.",
        "host_linkopts": "Its options for the host linker.",
        "layout": "SPLIT, RELOCATABLE or WHOLE.",
        "units": "For each source, a struct of its id, source, code, host_object and fatbin_object; unless SPLIT, a host_object alone.",
    },
)

CudaModuleInfo = provider(
    doc = """A linked and audited module.

Each form of it is a struct: `file`, the shared library; `kernels`, a dict from the label of each
`cuda_library` to its images; and `gpus`, the listed GPUs that all of those serve.""",
    fields = {
        "allowed_libraries": "Further shared libraries that it may need.",
        "name": "The module's name.",
        "pdl": "Whether its kernels may be launched with PDL.",
        "per_gpu": "For each GPU that it serves, a form with that GPU's images alone.",
        "whole": "The form with all images, or None if the module serves no listed GPU.",
    },
)
