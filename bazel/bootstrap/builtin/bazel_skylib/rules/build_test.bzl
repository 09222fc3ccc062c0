"""Stands in for skylib's `build_test`."""

def _build_test_impl(ctx):
    # Bazel runs a test only after it has built its runfiles.
    ctx.actions.write(ctx.outputs.executable, "#!/bin/sh\n", is_executable = True)
    return [DefaultInfo(runfiles = ctx.runfiles(ctx.files.targets))]

build_test = rule(implementation = _build_test_impl, attrs = {"targets": attr.label_list(allow_files = True)}, test = True)
