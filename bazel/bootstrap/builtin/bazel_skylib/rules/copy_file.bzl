"""Stands in for skylib's `copy_file`."""

def copy_file(name, src, out, **kwargs):
    kwargs.pop("allow_symlink", None)
    native.genrule(name = name, srcs = [src], outs = [out], cmd = "cp '$<' '$@'", **kwargs)
