"""Stands in for the part of rules_python's `py_wheel` that this build uses."""

PyWheelInfo = provider("A built wheel.", fields = ["name_file", "wheel"])

def _py_wheel_impl(ctx):
    tags = {name: getattr(ctx.attr, name) for name in ["version", "python_tag", "abi", "platform"]}
    project = ctx.attr.distribution.replace("-", "_").replace(".", "_")
    wheel = ctx.actions.declare_file("-".join([project] + tags.values()) + ".whl")
    name_file = ctx.actions.declare_file(ctx.label.name + ".name")
    options = tags | {"name": ctx.attr.distribution}

    files = {}
    listing = ["%s;%s" % (file.short_path.split("/", 2)[2] if file.owner.workspace_name else file.short_path, file.path) for file in ctx.files.deps]
    metadata = ["Metadata-Version: 2.1", "Name: " + ctx.attr.distribution]
    for option, lines in {"input_file_list": listing, "metadata_file": metadata}.items():
        files[option] = ctx.actions.declare_file("%s.%s" % (ctx.label.name, option))
        ctx.actions.write(files[option], "".join([line + "\n" for line in lines]))

    args = ctx.actions.args()
    for option, value in (options | files | {"name_file": name_file, "out": wheel}).items():
        args.add("--" + option, value)
    args.add_all(ctx.attr.strip_path_prefixes, format_each = "--strip_path_prefix=%s")
    for target, name in ctx.attr.extra_distinfo_files.items():
        args.add_all(target.files, format_each = "--extra_distinfo_file=%s;%%s" % name)
    ctx.actions.run(
        executable = ctx.executable._wheelmaker,
        arguments = [args],
        inputs = files.values() + ctx.files.deps + ctx.files.extra_distinfo_files,
        outputs = [wheel, name_file],
        progress_message = "Building wheel %{label}",
    )
    return [DefaultInfo(files = depset([wheel]), runfiles = ctx.runfiles([wheel])), PyWheelInfo(name_file = name_file, wheel = wheel)]

py_wheel = rule(
    implementation = _py_wheel_impl,
    attrs = {
        "abi": attr.string(default = "none"),
        "deps": attr.label_list(allow_files = True),
        "distribution": attr.string(mandatory = True),
        "extra_distinfo_files": attr.label_keyed_string_dict(allow_files = True),
        "platform": attr.string(default = "any"),
        "python_tag": attr.string(default = "py3"),
        "stamp": attr.int(values = [0]),
        "strip_path_prefixes": attr.string_list(),
        "version": attr.string(mandatory = True),
        "_wheelmaker": attr.label(default = "//tools:wheelmaker", executable = True, cfg = "exec"),
    },
)
