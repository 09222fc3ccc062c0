"""Stands in for skylib's `write_file`."""

def _write_file_impl(ctx):
    ctx.actions.write(ctx.outputs.out, "\n".join(ctx.attr.content))
    return [DefaultInfo(runfiles = ctx.runfiles([ctx.outputs.out]))]

write_file = rule(implementation = _write_file_impl, attrs = {"content": attr.string_list(), "out": attr.output(mandatory = True)})
