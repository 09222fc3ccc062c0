"""Makes a lazily fetched repository of each pinned bundle."""

load("//bazel:matrix.bzl", "CPUS", "TOOLCHAINS")
load("//cuda_rules:arch/model.bzl", "parse_toolkit", "version_name")
load("//cuda_rules/extensions:versions.bzl", "PYTHON_HEADERS", "TORCHES")
load(":installed_torch.bzl", "installed_torch")
load(":libraries.bzl", "LIBRARIES")

def _host_cpu(ctx):
    return "aarch64" if ctx.os.arch == "aarch64" else "x86_64"

def _bundle_impl(ctx):
    python = ctx.which("python3")
    if not python:
        fail("python3 is needed to fetch %s and is not on PATH" % ctx.attr.bundle)
    lock = ctx.read(Label("//bazel/pins:locks/%s.json" % ctx.attr.bundle))
    ctx.watch(Label("//bazel/pins:locks/%s_on_%s.json" % (ctx.attr.bundle, _host_cpu(ctx))))
    build_file = ctx.path(ctx.attr.build_file)
    ctx.report_progress("Installing pinned packages")
    result = ctx.execute(
        [python, "-B", "-m", "bazel.pins", "install", ctx.attr.bundle],
        environment = {"PYTHONPATH": str(ctx.path(Label("//:MODULE.bazel")).dirname)},
        timeout = 3600,
    )
    if result.return_code:
        fail(result.stderr)

    # All checkouts link to one copy. Should it be deleted, Bazel comes back here.
    folder = ctx.path(result.stdout.removesuffix("\n"))
    ctx.watch(folder.get_child(".complete"))
    for entry in folder.readdir(watch = "no"):
        ctx.symlink(entry, entry.basename)
    ctx.file("lock.json", lock, executable = False)
    ctx.template("BUILD.bazel", build_file, ctx.attr.substitutions, executable = False)

_bundle = repository_rule(
    implementation = _bundle_impl,
    attrs = {
        "build_file": attr.label(),
        "bundle": attr.string(),
        "substitutions": attr.string_dict(),
    },
)

def _declare(name, template = None, **substitutions):
    _bundle(
        name = name,
        bundle = name,
        build_file = Label(":%s.BUILD" % (template or name)),
        substitutions = {"{%s}" % key: value for key, value in substitutions.items()},
    )

def _environment_impl(ctx):
    ctx.file("BUILD.bazel")
    variables = {"ARCH_LIST": "FLASHINFER_CUDA_ARCH_LIST", "TORCH_ARCH_LIST": "TORCH_CUDA_ARCH_LIST"}
    values = {name: ctx.getenv(each, "") for name, each in variables.items()} | {"HOST_CPU": _host_cpu(ctx), "TOOLKIT": ctx.attr.toolkit}
    ctx.file("variables.bzl", "".join(["%s = %r\n" % each for each in values.items()]))

_environment = repository_rule(implementation = _environment_impl, attrs = {"toolkit": attr.string()})

def _chosen_toolkit(ctx):
    """Only the root module chooses, since a build has one default."""
    versions = [tag.version for module in ctx.modules if module.is_root for tag in module.tags.cuda]
    if len(versions) > 1:
        fail("MODULE.bazel chooses CUDA %s; keep one, and build for another with --@flashinfer_bazel//cuda_rules:toolkit" % " and ".join(versions))
    return version_name(parse_toolkit(versions[0])) if versions else "13.0"

def _declare_binding_headers():
    for version, bundle in PYTHON_HEADERS.items():
        if bundle != "python":
            _declare(bundle, "headers", folders = "include/python" + version)
    torch_folders = "include include/torch/csrc/api/include"
    for version in TORCHES:
        _declare("torch_headers_" + version.replace(".", "_"), "headers", folders = torch_folders + " pybind11/include")
    installed_torch(name = "installed_torch", folders = torch_folders, pinned = TORCHES)
    for libraries in {row.libraries: None for row in TOOLCHAINS}:
        _declare("math_headers_" + libraries, "headers", folders = "targets/x86_64-linux/include")
    _declare("stock_nccl", "headers", folders = "nvidia/nccl/include")
    _declare("pybind11", "headers", folders = "pybind11/include")
    _declare("nanobind")

def _nvidia_impl(ctx):
    ctx.template("BUILD.bazel", Label(":nvidia.BUILD"), executable = False)

# Chooses among the libraries' bundles, so that MODULE.bazel need not name each of them.
_nvidia = repository_rule(implementation = _nvidia_impl)

def _pins_impl(ctx):
    _declare_binding_headers()
    _environment(name = "environment", toolkit = _chosen_toolkit(ctx))
    for cuda in {row.cuda: None for row in TOOLCHAINS}:
        _declare("cuda_" + cuda[2:], "cuda")
    _nvidia(name = "nvidia")
    for cpu in CPUS:
        _declare("gcc_" + cpu, "gcc", cpu = cpu)
        _declare("driver_" + cpu, "driver")
        _declare("cudart_static_12_" + cpu, "cudart", cpu = cpu)
    _declare("gcc13_x86_64", "gcc", cpu = "x86_64")
    for libraries, cpu in {(row.libraries, row.cpu): None for row in TOOLCHAINS}:
        _declare("cudart_%s_%s" % (libraries, cpu), "cudart", cpu = cpu)
        for library in LIBRARIES:
            _declare("%s_%s_%s" % (library, libraries, cpu), "cuda_math")
    for name in ["audit_libraries", "cuda_binutils", "cutlass", "linters", "oldest_cxx", "python", "qemu", "tvm_ffi", "tvm_ffi_aarch64"]:
        _declare(name)
    for name in ["buildgrid", "pytest", "rattler", "serving", "serving_libraries", "wheel_checkers"]:
        _declare(name, "packages", top = "site", site = "site")
    _declare("postgresql", "packages", top = "bin", site = "bin")
    _declare("torch", "packages", top = "lib", site = "lib/python3.12/site-packages")

_cuda = tag_class(
    doc = "Chooses the CUDA release for builds whose flags and platform name none.",
    attrs = {"version": attr.string(mandatory = True, doc = "Such as `12.9`.")},
)

pins = module_extension(implementation = _pins_impl, tag_classes = {"cuda": _cuda})
