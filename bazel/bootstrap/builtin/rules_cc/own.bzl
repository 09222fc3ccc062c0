"""What Bazel itself holds of rules_cc."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")

# buildifier: disable=native-cc-info
# buildifier: disable=native-cc-common
own = struct(ACTION_NAMES = ACTION_NAMES, CcInfo = CcInfo, cc_common = cc_common)
