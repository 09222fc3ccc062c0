"""The repository that holds FlashInfer's sources, and targets for its modules, for one toolkit."""

# What `python3 -m stock` reads of this checkout.
_INPUTS = ["bazel/pins/locks", "cuda_rules/arch", "stock", "stock/inside"]

def _watch(ctx, folder):
    for path in folder.readdir():
        if path.basename.endswith((".py", ".json", "model.bzl")):
            ctx.watch(path)

def _stock_repository_impl(ctx):
    checkout = ctx.path(Label("//:MODULE.bazel")).dirname
    for folder in _INPUTS:
        _watch(ctx, checkout.get_child(folder))

    options = [
        "--into=%s" % ctx.path("."),
        "--toolkit=" + ctx.attr.toolkit,
        "--rows=" + json.encode(ctx.attr.rows),
    ] + ["--header-dep=%s" % label for label in ctx.attr.header_deps]
    if ctx.attr.package:
        ctx.watch_tree(ctx.path(ctx.attr.package).dirname)
        options.append("--package=%s" % ctx.path(ctx.attr.package).dirname)
    else:
        options.append("--archs=" + ctx.getenv("FLASHINFER_CUDA_ARCH_LIST", ""))
        options.append("--version=" + ctx.getenv("FLASHINFER_STOCK_VERSION", ""))
        options.append("--modules=" + ctx.getenv("FLASHINFER_STOCK_MODULES", ""))

    ctx.report_progress("Running FlashInfer's generators")
    result = ctx.execute(["python3", "-B", "-m", "stock"] + options, environment = {"PYTHONPATH": str(checkout)}, timeout = 7200)
    if result.return_code:
        fail(result.stderr)
    if not ctx.attr.package:
        print(result.stdout.strip())  # buildifier: disable=print

stock_repository = repository_rule(
    doc = "Its `//wheels:<row>` holds the wheels. The variables of docs/stock.md choose what is in them.",
    implementation = _stock_repository_impl,
    attrs = {
        "header_deps": attr.label_list(doc = "Libraries whose headers the sources include."),
        "package": attr.label(doc = "The `__init__.py` of a package to build, whole, in place of a pinned version."),
        "rows": attr.string_dict(mandatory = True, doc = "The toolkit's rows of the matrix, with their lists."),
        "toolkit": attr.string(mandatory = True),
    },
)
