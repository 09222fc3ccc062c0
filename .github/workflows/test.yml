name: test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/fit-runner
      - uses: ./.github/actions/remote-cache
        with:
          endpoint: ${{ vars.REMOTE_CACHE }}
          authorization: ${{ secrets.REMOTE_CACHE_AUTHORIZATION }}
          upload: ${{ github.event_name == 'push' }}
      - run: .ci/run
