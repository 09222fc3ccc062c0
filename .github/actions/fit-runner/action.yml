name: fit-runner
description: Makes room for the toolchains on a hosted runner, which promises only 14 GB of disk.

runs:
  using: composite
  steps:
    - shell: bash
      if: runner.environment == 'github-hosted'
      run: |
        sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift
        # pip would keep a second copy of each wheel.
        echo PIP_NO_CACHE_DIR=1 >> "$GITHUB_ENV"
