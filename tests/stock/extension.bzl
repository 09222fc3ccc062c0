"""Takes the made-up package the way that FlashInfer's own goes."""

load("//stock:repository.bzl", "stock_repository")

def _made_up_impl(_ctx):
    stock_repository(
        name = "stock_made_up",
        package = Label(":made_up/flashinfer/__init__.py"),
        rows = {"aarch64_cu130": "9.0a", "x86_64_cu130": "8.0 9.0a"},
        toolkit = "13.0",
    )

made_up = module_extension(implementation = _made_up_impl)
