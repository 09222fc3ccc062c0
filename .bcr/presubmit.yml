# What the Bazel Central Registry runs on a release of this module.
bcr_test_module:
  module_path: examples/consumer
  matrix:
    platform: [ubuntu2204]
    bazel: [7.x, 9.x]
  tasks:
    consumer:
      name: Build and test a project that uses the rules
      platform: ${{ platform }}
      bazel: ${{ bazel }}
      test_targets: ["//..."]
