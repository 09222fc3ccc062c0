"""Builds targets as if some options were on the command line."""

def _with_options_impl(settings, attr):
    return {name: settings[name] + getattr(attr, name.partition(":")[2] + "s") for name in _OPTIONS}

_OPTIONS = ["//command_line_option:copt", "//command_line_option:cxxopt"]

with_options = rule(
    implementation = lambda ctx: [DefaultInfo(files = depset(ctx.files.srcs))],
    attrs = {
        "copts": attr.string_list(),
        "cxxopts": attr.string_list(),
        "srcs": attr.label_list(cfg = transition(implementation = _with_options_impl, inputs = _OPTIONS, outputs = _OPTIONS)),
    },
)
