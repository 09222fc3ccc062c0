"""Lets the `platforms` module that comes with Bazel load."""

def license(name, **_kwargs):
    native.filegroup(name = name, applicable_licenses = [])
