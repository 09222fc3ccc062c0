name: remote-cache
description: Writes user.bazelrc for CI, with a remote cache if an endpoint is given.

inputs:
  endpoint:
    description: Such as grpcs://cache.example.com
  authorization:
    description: The value of the Authorization header
  upload:
    description: Whether results are written to the cache

runs:
  using: composite
  steps:
    - shell: bash
      env:
        ENDPOINT: ${{ inputs.endpoint }}
        AUTHORIZATION: ${{ inputs.authorization }}
        UPLOAD: ${{ inputs.upload }}
      run: |
        {
          echo "build --config=ci --remote_cache=${ENDPOINT@Q}"
          if [ -n "$AUTHORIZATION" ]; then echo "build --remote_header=Authorization=${AUTHORIZATION@Q}"; fi
          if [ "$UPLOAD" = true ]; then echo "build --config=upload"; fi
        } > user.bazelrc
