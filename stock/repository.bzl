"""The repository that holds FlashInfer's sources, and targets for its modules, for one toolkit."""

# What `python3 -m stock` reads of this checkout.
_INPUTS = ["bazel/pins/locks", "cuda_rules/arch", "stock", "stock/inside"]

# What checkout.py reads of a checkout of FlashInfer, beside the Python files at its top.
_CHECKOUT = ["csrc", "flashinfer", "include", "version.txt"] + [
    "3rdparty/" + each
    for each in ["cccl/cub/cub", "cccl/libcudacxx/include", "cccl/thrust/thrust", "cutlass/include", "cutlass/tools/util/include", "spdlog/include"]
]

def _watch(ctx, folder):
    for path in folder.readdir():
        if path.basename.endswith((".py", ".json", "model.bzl")):
            ctx.watch(path)

def _watched_path(ctx, text):
    """Resolves a path as a shell in the workspace would, and fetches again when it changes."""
    path = ctx.workspace_root.get_child(ctx.getenv("HOME") + text[1:] if text.startswith("~/") else text)
    ctx.watch(path)
    return path

def _variable(ctx, name):
    return ctx.getenv("FLASHINFER_STOCK_" + name, "").strip()

def _is_path(text):
    return "/" in text or text.endswith(".whl")

def _package(ctx, text):
    """Returns the version, or the path of the wheel or checkout."""
    if not _is_path(text):
        return text
    path = _watched_path(ctx, text)
    if path.is_dir:
        _watch(ctx, path)
    for part in [path.get_child(each) for each in _CHECKOUT if path.is_dir]:
        ctx.watch(part)
        if part.is_dir:
            ctx.watch_tree(part)
    return str(path)

def _used(ctx, text):
    path = _watched_path(ctx, text)

    # A JIT cache has <version>/<GPUs>/cached_ops/<module>. Only the names of its files matter.
    folders = [path] if path.is_dir else []
    for _ in range(7):
        folders = [each for folder in folders for each in folder.readdir(watch = "yes") if each.is_dir and each.basename not in ["cubins", "generated"]]
    return str(path)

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
        version, used = _variable(ctx, "VERSION"), _variable(ctx, "USED")
        options.append("--version=" + _package(ctx, version))
        options.extend(["--used=" + _used(ctx, used)] if used else [])
        options.append("--torch=" + _variable(ctx, "TORCH"))
        options.append("--modules=" + _variable(ctx, "MODULES"))

    ctx.report_progress("Running FlashInfer's generators")
    result = ctx.execute(["python3", "-B", "-m", "stock"] + options, environment = {"PYTHONPATH": str(checkout)}, timeout = 7200)
    if result.return_code:
        fail(result.stderr)
    if not ctx.attr.package:
        print(result.stdout.strip())  # buildifier: disable=print

def _rule(local):
    return repository_rule(
        doc = "Its `//wheels:<row>` holds the wheels. The variables of docs/stock.md choose what is in them.",
        implementation = _stock_repository_impl,
        attrs = {
            "header_deps": attr.label_list(doc = "Libraries whose headers the sources include."),
            "package": attr.label(doc = "The `__init__.py` of a package to build, whole, in place of a pinned version."),
            "rows": attr.string_dict(mandatory = True, doc = "The toolkit's rows of the matrix, with their lists."),
            "toolkit": attr.string(mandatory = True),
        },
        local = local,
    )

stock_repository = _rule(local = False)

# For one that reads the user's folders. Each new server fetches it again; it would otherwise fail
# for good once such a folder is deleted.
local_stock_repository = _rule(local = True)

def reads_own_folders(ctx):
    """Tells whether the variables name a checkout or a JIT cache."""
    return bool(_variable(ctx, "USED")) or _is_path(_variable(ctx, "VERSION"))
