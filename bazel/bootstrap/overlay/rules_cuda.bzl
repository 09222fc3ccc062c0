"""Takes the place of rules_cuda where the rule sets do not come from the registry."""

fail(
    "rules_cuda is not available: ./bazelw did not use the registry, and Debian does not package it. " +
    "Set FLASHINFER_BAZEL_RULES=registry, or pass --override_module=rules_cuda=<a checkout>.",
)
