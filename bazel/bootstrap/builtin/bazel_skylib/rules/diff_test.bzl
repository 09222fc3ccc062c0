"""Stands in for skylib's `diff_test`."""

load("//lib:shell.bzl", "shell")

def _diff_test_impl(ctx):
    files = [ctx.file.file1, ctx.file.file2]
    words = [shell.quote(word) for word in [file.short_path for file in files] + [ctx.attr.failure_message]]
    ctx.actions.write(ctx.outputs.executable, "#!/bin/sh\ndiff %s %s || { echo %s; exit 1; }\n" % tuple(words), is_executable = True)
    return [DefaultInfo(runfiles = ctx.runfiles(files))]

diff_test = rule(
    implementation = _diff_test_impl,
    attrs = {
        "failure_message": attr.string(),
        "file1": attr.label(allow_single_file = True, mandatory = True),
        "file2": attr.label(allow_single_file = True, mandatory = True),
    },
    test = True,
)
