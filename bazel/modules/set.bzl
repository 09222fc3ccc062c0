"""Finds every `cuda_module` in a tree of packages, so that no list of them can fall behind."""

load("//cuda_rules:defs.bzl", "CudaModuleInfo", "CudaModuleSetInfo")

ModuleSetInfo = CudaModuleSetInfo

def _module_set_impl(ctx):
    modules = {}
    for dep in ctx.attr.deps:
        for module in dep[ModuleSetInfo].modules if ModuleSetInfo in dep else [dep[CudaModuleInfo]]:
            if module.name in modules:
                fail("two modules are called %s; a wheel can hold only one" % module.name)
            modules[module.name] = module
    files = depset([module.whole.file for module in modules.values() if module.whole])
    return [DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files)), ModuleSetInfo(modules = modules.values())]

module_set = rule(
    implementation = _module_set_impl,
    attrs = {"deps": attr.label_list(providers = [[CudaModuleInfo], [ModuleSetInfo]])},
)

def collect_modules(name = "modules"):
    """Gathers the modules declared above this call and those of all subpackages.

    Every BUILD file of the tree ends with this call. If one does not, its parent fails to build.

    Args:
        name: The target, which has the same name in every package.
    """
    own = [each["name"] for each in native.existing_rules().values() if each["kind"] == "cuda_module"]
    below = native.subpackages(include = ["**"], allow_empty = True)
    module_set(
        name = name,
        deps = own + ["//%s/%s:%s" % (native.package_name(), package, name) for package in below],
        visibility = ["//visibility:public"],
    )
