"""The headers of a PyTorch that is not pinned, from the folder in which it is installed."""

def _installed_torch_impl(ctx):
    folder = ctx.getenv("CUDA_RULES_TORCH", "")
    if not folder.startswith("/") or not ctx.path(folder + "/include/torch").exists:
        fail("the chosen PyTorch is not one of %s; for another, set CUDA_RULES_TORCH to the absolute path of its folder site-packages/torch" % ", ".join(ctx.attr.pinned))
    release = ctx.read(folder + "/version.py", watch = "yes").partition("__version__ = ")[2][1:].split(".")
    for name in ["include", "lib"]:
        ctx.symlink(folder + "/" + name, name)
    ctx.template("BUILD.bazel", Label(":headers.BUILD"), {"{folders}": ctx.attr.folders}, executable = False)
    ctx.file("version/BUILD.bazel", """load("@bazel_skylib//rules:common_settings.bzl", "string_flag")
string_flag(name = "version", build_setting_default = %r, visibility = ["//visibility:public"])
""" % ".".join(release[:2]))

installed_torch = repository_rule(
    implementation = _installed_torch_impl,
    attrs = {"folders": attr.string(), "pinned": attr.string_list()},
)
