"""pytest under py_test."""

load("@rules_python//python:defs.bzl", "py_test")

def pytest_test(name, srcs, data = [], deps = [], tools = {}, **kwargs):
    """Runs pytest on some files.

    Args:
        name: The test.
        srcs: The test files.
        data: Files that the tests read.
        deps: Python libraries.
        tools: Environment variables, each set to the paths of a target's files.
        **kwargs: For `py_test`.
    """
    main = Label(":main.py")
    py_test(
        name = name,
        srcs = [main] + srcs,
        main = main,
        args = ["$(rootpath %s)" % src for src in srcs if not src.endswith("conftest.py")],
        data = {label: None for label in data + tools.values()}.keys() + [Label("//:pyproject.toml")],
        env = {variable: "$(rootpaths %s)" % target for variable, target in tools.items()},
        deps = deps + [Label("@pytest//:packages")],
        **kwargs
    )

def pytest_tests(name, srcs, **kwargs):
    """Declares a `pytest_test` for each file, and a suite of them all."""
    for src in srcs:
        pytest_test(name = src.removesuffix(".py"), srcs = [src], **kwargs)
    native.test_suite(name = name, tests = [src.removesuffix(".py") for src in srcs])
