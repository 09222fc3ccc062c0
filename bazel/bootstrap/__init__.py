"""What `./bazelw` does before Bazel starts."""
