"""Writes down, from the build graph, what the JIT needs to compile each module."""

load("@bazel_skylib//lib:shell.bzl", "shell")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//bazel/toolchains:host_flags.bzl", "CXX_FLAGS", "OPT_FLAGS")
load("//cuda_rules:toolchain.bzl", "RELEASE_NVCC_FLAGS")

_SpecInfo = provider(
    "What lies at and below a target.",
    fields = {
        "external": "The other repositories that it depends on, as keys.",
        "files": "Its headers and sources in this repository, as keys.",
        "modules": "Each module's entry, by name.",
        "units": "The entry of each library with sources, by label.",
    },
)

def _is_source(file):
    return file.extension in ["cc", "cu"]

def _unit(target, ctx, label, sources):
    attr = ctx.rule.attr
    for unknown_to_jit in ["host_copts", "host_linkopts", "host_local_defines", "implementation_deps", "include_prefix", "includes", "linkopts", "ptxasopts", "rdc", "strip_include_prefix"]:
        if getattr(attr, unknown_to_jit, None):
            fail("%s has %s, which the JIT cannot follow" % (label, unknown_to_jit))
    return {
        "archs": getattr(attr, "archs", []),
        "copts": attr.copts,
        "cuda": hasattr(attr, "min_arch"),
        "defines": target[CcInfo].compilation_context.defines.to_list() + attr.local_defines,
        "label": label,
        "memory_mb": attr.memory_mb if hasattr(attr, "min_arch") else None,
        "min_arch": getattr(attr, "min_arch", None) or None,
        "srcs": [file.short_path for file in sources],
    }

def _spec_impl(target, ctx):
    spec = {"external": {}, "files": {}, "modules": {}, "units": {}}
    if target.label.workspace_name != Label(":BUILD.bazel").workspace_name:
        spec["external"][target.label.name] = None
        return [_SpecInfo(**spec)]
    for dep in getattr(ctx.rule.attr, "deps", []):
        for field, entries in spec.items():
            entries.update(getattr(dep[_SpecInfo], field))

    files = getattr(ctx.rule.files, "srcs", []) + getattr(ctx.rule.files, "hdrs", [])
    spec["files"].update({file: None for file in files})
    sources = [file for file in files if _is_source(file)]
    if sources:
        label = "//%s:%s" % (target.label.package, target.label.name)
        spec["units"][label] = _unit(target, ctx, label, sources)
    if ctx.rule.kind == "cuda_module":
        spec["modules"][target.label.name] = {
            "external": sorted(spec["external"]),
            "headers": sorted([file.short_path for file in spec["files"] if not _is_source(file)]),
            "units": [spec["units"][label] for label in sorted(spec["units"])],
        }
    return [_SpecInfo(**spec)]

_spec = aspect(implementation = _spec_impl, attr_aspects = ["deps"])

def _jit_spec_impl(ctx):
    spec = ctx.attr.modules[_SpecInfo]
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    content = {"cxx_flags": CXX_FLAGS + OPT_FLAGS, "modules": spec.modules, "nvcc_flags": RELEASE_NVCC_FLAGS}
    ctx.actions.write(output, json.encode_indent(content, indent = "  ") + "\n")
    return [DefaultInfo(files = depset([output])), OutputGroupInfo(sources = spec.files.keys())]

jit_spec = rule(
    doc = "The JIT's modules.json. The output group `sources` holds the files that it names.",
    implementation = _jit_spec_impl,
    attrs = {"modules": attr.label(mandatory = True, aspects = [_spec])},
)

def _copy_to_workspace_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    copy = 'cat %s > "$BUILD_WORKSPACE_DIRECTORY"/%s' % (shell.quote(ctx.file.src.short_path), shell.quote(ctx.attr.path))
    ctx.actions.write(script, "#!/bin/sh\n%s\n" % copy, is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles([ctx.file.src]))]

copy_to_workspace = rule(
    doc = "When run, writes a generated file into the source tree.",
    implementation = _copy_to_workspace_impl,
    attrs = {"path": attr.string(mandatory = True), "src": attr.label(mandatory = True, allow_single_file = True)},
    executable = True,
)
