repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy, buildifier, clang-format and actionlint
        entry: ./bazelw run //bazel:lint -- --fix
        language: system
        pass_filenames: false
