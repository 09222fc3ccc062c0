"""Declares `@stock_cu130` and the like. Each is fetched when one of its wheels is first asked for."""

load("//bazel:matrix.bzl", "MATRIX")
load(":repository.bzl", "local_stock_repository", "reads_own_folders", "stock_repository")

def _stock_impl(ctx):
    declare = local_stock_repository if reads_own_folders(ctx) else stock_repository
    for cuda, any_row in {row.cuda: row for row in MATRIX}.items():
        # Both CPUs are in one repository, so that they share its device code.
        declare(
            name = "stock_" + cuda,
            header_deps = [
                Label("//bazel:cublas_headers"),
                Label("//bazel:curand_headers"),
                Label("//bazel:nvrtc_headers"),
            ],
            rows = {row.name: row.archs for row in MATRIX if row.cuda == cuda},
            toolkit = any_row.toolkit,
        )

stock = module_extension(implementation = _stock_impl)
