"""Takes the place of rules_cuda where the rule sets come from Debian, which does not package it."""

fail(
    "rules_cuda is not available: ./bazelw took the rule sets from Debian, which does not package it. " +
    "Set FLASHINFER_BAZEL_RULES=registry, or pass --override_module=rules_cuda=<a checkout>.",
)
